// A Vector is the elements that one load or store moves. They stay packed in their registers until they are
// used, so a row of 16-bit floats takes half the registers that it would take as f32.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// As the fill of a load, this stands for zeros, and compiles sooner than a fill with a value.
struct Zeros {};

template <class T, int kSize>
struct Vector {
  static constexpr int kBytes = sizeof(T) * kSize;
  using Word = Unsigned<(kBytes < 4 ? kBytes : 4)>;
  using Bits = Unsigned<sizeof(T)>;
  static constexpr int kWords = kBytes / sizeof(Word);
  static constexpr int kPerWord = kSize / kWords;

  Packet<Word, kWords> packet;

  /// Element i is `value(i)`, rounded to T. If T is packed, it holds `value(2 * i)` and `value(2 * i + 1)`.
  template <class Value>
  XL_FN static Vector of(Value value) {
    Vector vector{};
    if constexpr (kPacked<T>) {
      XL_UNROLL
      for (int i = 2 * kSize - 1; i >= 0; --i) {
        Word& word = vector.packet.words[i / 2 / kPerWord];
        word = static_cast<Word>(appendE2m1(word, beforeRounding(value(i))));
      }
    } else if constexpr ((kHalf<T> || kFloat8<T>) && kSize > 1) {
      XL_UNROLL
      for (int i = 0; i < kSize; i += 2) {
        const u32 pair = roundPair(T{}, beforeRounding(value(i)), beforeRounding(value(i + 1)));
        vector.packet.words[i / kPerWord] |= static_cast<Word>(pair << i % kPerWord * 8 * sizeof(T));
      }
    } else {
      XL_UNROLL
      for (int i = 0; i < kSize; ++i) vector.set(i, narrow<T>(value(i)));
    }
    return vector;
  }

  XL_FN static Vector filledWith(T fill) {
    Vector vector{};
    XL_UNROLL
    for (int i = 0; i < kSize; ++i) vector.set(i, fill);
    return vector;
  }

  /// Reads from `address` if `wanted`, and otherwise holds `fill` throughout.
  template <Reuse kReuse = Reuse::likely>
  XL_FN static Vector load(bool wanted, const T* address, T fill) {
    Vector vector = filledWith(fill);
    loadIf<kReuse>(wanted, address, vector.packet);
    return vector;
  }
  template <Reuse kReuse = Reuse::likely>
  XL_FN static Vector load(bool wanted, const T* address, Zeros /*fill*/) {
    Vector vector{};
    loadIf<kReuse>(wanted, address, vector.packet);
    return vector;
  }

  XL_FN void store(bool wanted, T* address) const { storeIf(wanted, address, packet); }

  XL_FN T element(int i) const {
    const Word* words = packet.words;
    if constexpr (sizeof(T) == 8) {
      return bitCast<T>(words[2 * i] | u64{words[2 * i + 1]} << 32);
    } else {
      return bitCast<T>(static_cast<Bits>(words[i / kPerWord] >> i % kPerWord * 8 * sizeof(T)));
    }
  }
  /// The number that `of` took from `value(i)`.
  XL_FN Wide<T> operator[](int i) const {
    if constexpr (kPacked<T>) {
      return widenE2m1(packet.words[i / 2 / kPerWord], i % (2 * kPerWord));
    } else {
      return widen(element(i));
    }
  }

  /// Keeps the first `count` elements, and sets the others to `fill`. `count` may be any number.
  XL_FN void keepFirst(int count, T fill) {
    const Vector filled = filledWith(fill);
    XL_UNROLL
    for (int i = 0; i < kWords; ++i) {
      Word kept = count > i * kSize / kWords ? ~Word{0} : 0;
      if constexpr (kPerWord > 1) {
        const int bits = lesser(greater(count - i * kPerWord, 0), kPerWord) * 8 * static_cast<int>(sizeof(T));
        kept = static_cast<Word>((u64{1} << bits) - 1);
      }
      packet.words[i] = static_cast<Word>((packet.words[i] & kept) | (filled.packet.words[i] & ~kept));
    }
  }

  /// Makes the compiler drop the widened elements and keep only the packed words. Widening them again costs
  /// less than the registers that they would take. `after` is as for `makeOpaque`.
  XL_FN void repack(f32 after) {
    if constexpr (kPerWord > 1 && sizeof(Word) == 4) {
      XL_UNROLL
      for (u32& word : packet.words) makeOpaque(word, after);
    }
  }

 private:
  /// Element i must still be zero.
  XL_FN void set(int i, T element) {
    const Bits bits = bitCast<Bits>(element);
    if constexpr (sizeof(T) == 8) {
      packet.words[2 * i] = static_cast<u32>(bits);
      packet.words[2 * i + 1] = static_cast<u32>(bits >> 32);
    } else {
      packet.words[i / kPerWord] |= static_cast<Word>(Word{bits} << i % kPerWord * 8 * sizeof(T));
    }
  }
};

template <int kSize, class T>
XL_FN Vector<T, kSize> loadVector(bool wanted, const T* address) {
  return Vector<T, kSize>::load(wanted, address, Zeros{});
}

}  // namespace xl
