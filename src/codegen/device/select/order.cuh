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
  static constexpr int kKeyBits = 8 * sizeof(T);
  static constexpr int kSpareBits = 8 * sizeof(Key) - kKeyBits;
  static constexpr int kKeyShift = 8 * (sizeof(Entry) - sizeof(Key));
  static constexpr Key kKeyMask = ~Key{0} << kSpareBits;
  static constexpr Key kSignBit = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr Entry kColMask = ~Entry{0} >> kKeyBits;
  static constexpr int kColBits = 8 * sizeof(Entry) - kKeyBits;
  using ColBits = If<(kColBits <= 32), u32, Entry>;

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
      key = bitsOf(canonical(value));
      key ^= -(key >> (8 * sizeof(Key) - 1)) | kSignBit;
    } else {
      key = bitsOf(value) ^ (kSigned<T> ? kSignBit : 0);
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

  /// A draft has an element's own bits above its plain column. It is quicker to make, where few are kept.
  XL_FN static Entry draftOf(T element, u32 col) {
    return (Entry{bitCast<Unsigned<sizeof(T)>>(element)} << kColBits) + col;
  }
  XL_FN static Entry fromDraft(Entry draft) {
    const auto element = bitCast<T>(static_cast<Unsigned<sizeof(T)>>(draft >> kColBits));
    return entryOf(keyOf(widen(element)), static_cast<u32>(draft & kColMask));
  }

  XL_FN static i64 colOf(Entry entry) {
    return static_cast<i64>(static_cast<u64>((~entry & kColMask) >> kColShift));
  }

  /// Exact, but for the sign of a zero and the bits of a NaN.
  XL_FN static Value valueOf(Entry entry) {
    const auto ordered = static_cast<Key>(entry >> kKeyShift);
    const Key key = kLargest ? ordered : ~ordered;
    if constexpr (kFloat<T>) return fromBits((key & kSignBit) != 0 ? key ^ kSignBit : ~key);
    return fromBits(key ^ (kSigned<T> ? kSignBit : 0));
  }
  /// The next value that is better, if there is one. The two zeros count as one.
  XL_FN static Value valueAfter(Entry entry) {
    const Value next = valueOf(entry + (Entry{1} << kColBits));
    return kFloat<T> && next == valueOf(entry) ? valueOf(entry + (Entry{2} << kColBits)) : next;
  }

 private:
  /// Those of a T, at the top of a Key.
  XL_FN static Key bitsOf(Value value) {
    if constexpr (kSame<T, f16>) return roundPair(T{}, 0, value);
    return bitCast<Key>(value) << (kFloat<T> ? 0 : kSpareBits);
  }
  XL_FN static Value fromBits(Key bits) {
    if constexpr (kSame<T, f16>) return widen(T{static_cast<u16>(bits >> kSpareBits)});
    if constexpr (kFloat<T>) {
      return bitCast<Value>(bits & kKeyMask);
    } else {
      return static_cast<Value>(bits) >> kSpareBits;
    }
  }
};

}  // namespace xl
