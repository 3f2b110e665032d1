// Top-k's total order, expressed as unsigned integers: the better of two elements has the greater Entry.
//
// A Key is a value's bits, transformed so that an unsigned comparison ranks the values: NaN is above +inf,
// and -0 equals +0. An Entry is one integer with the Key in its high bits and the inverted column in its low
// bits. With 4 bits for each, the row [5, 9, 5] has the Entries 0x5f, 0x9e and 0x5d. Greatest first, they
// name columns 1, 0 and 2, so the lower column wins the tie.
//
// The Entries of a row are distinct, so no algorithm needs a special case for ties. The schedule leaves
// enough bits for the column that no Entry is 0, and 0 stands for "no element".
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// Converts between elements of type `T`, Keys and Entries. If `kLargest` is false, the least value is the
/// best. `kColShift` shifts the column up until it touches the Key, so that tied values spread over a
/// histogram's bins as evenly as distinct values do.
template <class T, class EntryType, bool kLargest, int kColShift = 0>
struct Order {
  using Value = Wide<T>;
  using Key = Unsigned<sizeof(Value)>;
  using Entry = EntryType;
  static constexpr int kKeyBits = 8 * sizeof(T);
  /// The low bits of a Key that a narrow `T` does not use.
  static constexpr int kSpareBits = 8 * sizeof(Key) - kKeyBits;
  static constexpr int kKeyShift = 8 * (sizeof(Entry) - sizeof(Key));
  static constexpr Key kKeyMask = ~Key{0} << kSpareBits;
  static constexpr Key kSignBit = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr Entry kColMask = ~Entry{0} >> kKeyBits;
  static constexpr int kColBits = 8 * sizeof(Entry) - kKeyBits;
  using ColBits = If<(kColBits <= 32), u32, Entry>;

  /// Returns the value that ranks last, with which the kernels fill slots outside the row.
  XL_FN static T worst() {
    if constexpr (kFloat<T> && !kLargest) return notANumber<T>();
    return kLargest ? lowest<T>() : highest<T>();
  }

  /// Returns the value with the greater Key, in one instruction and without making the Keys.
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
    // The xor and the subtraction give the same bits. Each is used where the compiler folds it into one
    // instruction with the sum that computes the column.
    return Entry{key} << kKeyShift |
           (kColShift == 0 ? ColBits{kColMask} ^ shifted : ColBits{kColMask} - shifted);
  }

  /// Returns a raw Entry, which has the element's own bits above its plain column and cannot be compared. It
  /// is cheaper to make than an Entry, so a kernel that keeps few elements converts only the ones that it
  /// keeps.
  XL_FN static Entry rawEntryOf(T element, u32 col) {
    return (Entry{bitCast<Unsigned<sizeof(T)>>(element)} << kColBits) + col;
  }
  XL_FN static Entry fromRawEntry(Entry raw) {
    const auto element = bitCast<T>(static_cast<Unsigned<sizeof(T)>>(raw >> kColBits));
    return entryOf(keyOf(widen(element)), static_cast<u32>(raw & kColMask));
  }

  XL_FN static i64 colOf(Entry entry) {
    return static_cast<i64>(static_cast<u64>((~entry & kColMask) >> kColShift));
  }

  /// Recovers the value, exactly except for the sign of a zero and the payload of a NaN.
  XL_FN static Value valueOf(Entry entry) {
    const auto ordered = static_cast<Key>(entry >> kKeyShift);
    const Key key = kLargest ? ordered : ~ordered;
    if constexpr (kFloat<T>) return fromBits((key & kSignBit) != 0 ? key ^ kSignBit : ~key);
    return fromBits(key ^ (kSigned<T> ? kSignBit : 0));
  }
  /// Returns the next representable value that ranks better, if there is one. The two zeros count as one
  /// value.
  XL_FN static Value valueAfter(Entry entry) {
    const Value next = valueOf(entry + (Entry{1} << kColBits));
    return kFloat<T> && next == valueOf(entry) ? valueOf(entry + (Entry{2} << kColBits)) : next;
  }

 private:
  /// Returns the bits that the value has as a `T`, at the top of a Key.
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
