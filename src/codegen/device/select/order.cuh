// Top-k's total order, as unsigned integers: the better element has the greater Entry.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// An Entry is a value's Key above its column, inverted so that the lower column wins a tie. The Entries of a
/// row are distinct and never 0, which stands for no element. `kColShift` moves the column up against the
/// Key, so that ties spread over bins as evenly as values do.
template <class T, class EntryType, bool kLargest, int kColShift = 0>
struct Order {
  using Value = Wide<T>;
  using Key = Unsigned<sizeof(Value)>;
  using Entry = EntryType;
  /// A widened f16 needs f32's sign and exponent, and 10 bits of its fraction.
  static constexpr int kKeyBits = kSame<T, f16> ? 19 : 8 * sizeof(T);
  static constexpr int kSpareBits = 8 * sizeof(Key) - kKeyBits;
  static constexpr int kKeyShift = 8 * (sizeof(Entry) - sizeof(Key));
  static constexpr Key kKeyMask = ~Key{0} << kSpareBits;
  static constexpr Key kSignBit = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr Entry kColMask = ~Entry{0} >> kKeyBits;
  using ColBits = If<(8 * sizeof(Entry) - kKeyBits <= 32), u32, Entry>;

  XL_FN static T worst() {
    if constexpr (kFloat<T> && !kLargest) return notANumber<T>();
    return kLargest ? lowest<T>() : highest<T>();
  }

  /// Agrees with the Keys, at one instruction an element.
  XL_FN static Value better(Value a, Value b) {
    if constexpr (kFloat<T> && !kLargest) return fmin(a, b);
    return kLargest ? maxOrNan(a, b) : lesser(a, b);
  }

  XL_FN static Key keyOf(Value value) {
    Key key;
    if constexpr (kFloat<T>) {
      key = bitCast<Key>(canonical(value));
      key ^= -(key >> (8 * sizeof(Key) - 1)) | kSignBit;
    } else {
      key = static_cast<Key>(value) << kSpareBits ^ (kSigned<T> ? kSignBit : 0);
    }
    return (kLargest ? key : ~key) & kKeyMask;
  }

  template <class Col>
  XL_FN static Entry entryOf(Key key, Col col) {
    const ColBits shifted = ColBits(static_cast<Unsigned<sizeof(Col)>>(col)) << kColShift;
    // The same either way, but each folds into one instruction with the sum that gives the column.
    return Entry{key} << kKeyShift |
           (kColShift == 0 ? ColBits{kColMask} ^ shifted : ColBits{kColMask} - shifted);
  }

  XL_FN static i64 colOf(Entry entry) {
    return static_cast<i64>(static_cast<u64>((~entry & kColMask) >> kColShift));
  }

  /// Exact, but for the sign of a zero and the bits of a NaN.
  XL_FN static Value valueOf(Entry entry) {
    const auto ordered = static_cast<Key>(entry >> kKeyShift);
    const Key key = kLargest ? ordered : ~ordered;
    if constexpr (kFloat<T>) {
      return bitCast<Value>(((key & kSignBit) != 0 ? key ^ kSignBit : ~key) & kKeyMask);
    } else {
      return static_cast<Value>(key ^ (kSigned<T> ? kSignBit : 0)) >> kSpareBits;
    }
  }
};

}  // namespace xl
