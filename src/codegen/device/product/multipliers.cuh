// Adds the products of one Stage to a thread's sums, with each of the three instructions.
//
// `multiply<kBytes>(stage, sums, adds)` takes the first kBytes of the chunk, after which the buffer has
// zeros. The products replace the sums, unless `adds`. `finish<n>(sums)` waits for all but the last n calls.
// Each multiplier goes through the depth in order and treats all queries and keys alike, so a score's bits do
// not depend on where its query or its key lies.
#pragma once

#include "stages.cuh"

namespace xl {

/// The bytes of each query and key that one tensor-core instruction takes.
constexpr int kInstructionBytes = 32;

template <class Spec, Instruction = Spec::kInstruction>
struct Multiplier;

template <class Spec>
struct Multiplier<Spec, Instruction::wgmma> {
  template <int kBytes, class Sums>
  XL_FN void multiply(Stage stage, Sums& sums, bool adds) const {
    const u32 queries = queries_ + stage.queries * (Ring::kQueryBytes / kUnit);
    const u32 keys = keys_ + stage.keys * (Ring::kKeyBytes / kUnit);
    beginWgmmas(sums);
    XL_UNROLL
    for (u32 byte = 0; byte < greater(kBytes, 1); byte += kInstructionBytes) {
      wgmma(typename Spec::Keys::Element{}, sums, kHighWord | (queries + byte / kUnit),
            kHighWord | (keys + byte / kUnit), adds || byte > 0);
    }
    commitWgmmas();
  }
  template <int kLeft, class Sums>
  XL_FN static void finish(Sums& sums) {
    awaitWgmmasBut<kLeft>(sums);
  }

 private:
  using Ring = Buffers<Spec>;
  static constexpr int kWarpgroupThreads = 128;
  /// A matrix descriptor counts in units of 16 bytes. It has the address from bit 0, an unused stride from
  /// bit 16, the stride of 8 rows from bit 32, and the 128-byte swizzle's code from bit 62.
  static constexpr u32 kUnit = 16;
  static constexpr u64 kHighWord = u64{Spec::Swizzle::ofThread(8) / kUnit} << 32 | u64{1} << 62;

  XL_FN static u32 lowWordOf(const u8* matrix) {
    return sameInWarp(1 << 16 | (sharedAddressOf(matrix) & 0x3ffff) / kUnit);
  }

  /// The low words of the descriptors of the first buffers, for this warpgroup.
  const u32 queries_ = lowWordOf(Ring::get().queries[0] + Spec::Swizzle::ofThread(Spec::Tile::row(
                                                              threadInBlock() & -kWarpgroupThreads, 0)));
  const u32 keys_ = lowWordOf(Ring::get().keys[0]);
};

/// One ldmatrix loads a warp's 16 queries for one instruction, or 8 keys for two.
template <class Spec>
struct Multiplier<Spec, Instruction::mma> {
  template <int kBytes, int kSums>
  XL_FN static void multiply(Stage stage, f32 (&sums)[kSums], bool adds) {
    constexpr int kPairs = kChunkBytes / (2 * kInstructionBytes);
    XL_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = adds ? sums[i] : 0;
    XL_UNROLL
    for (int pair = 0; pair * 2 * kInstructionBytes < kBytes; ++pair) {
      u32 queries[2][4], keys[4];
      load<typename Spec::QueryMatrices>(queries[0], Buffers<Spec>::get().queries[stage.queries], 2 * pair);
      load<typename Spec::QueryMatrices>(queries[1], Buffers<Spec>::get().queries[stage.queries],
                                         2 * pair + 1);
      XL_UNROLL
      for (int eight = 0; eight < kSums / 4; ++eight) {
        load<typename Spec::KeyMatrices>(keys, Buffers<Spec>::get().keys[stage.keys], eight * kPairs + pair);
        mma(typename Spec::Keys::Element{}, sums + 4 * eight, queries[0], keys);
        mma(typename Spec::Keys::Element{}, sums + 4 * eight, queries[1], keys + 2);
      }
    }
  }
  template <int kLeft, class Sums>
  XL_FN static void finish(Sums& /*sums*/) {}

 private:
  template <class Matrices>
  XL_FN static void load(u32 (&words)[4], const u8* buffer, int number) {
    loadMatrices(words, buffer + (Matrices::ofRegister(number) ^ Matrices::ofThread(threadInBlock())));
  }
};

template <class Spec>
struct Multiplier<Spec, Instruction::fma> {
  template <int kBytes, int kSums>
  XL_FN static void multiply(Stage stage, f32 (&sums)[kSums], bool adds) {
    using Tile = typename Spec::Tile;
    XL_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = adds ? sums[i] : 0;
    XL_NO_UNROLL
    for (int byte = 0; byte < kBytes; byte += kPieceBytes) {
      Piece queries[Tile::kRowSlots];
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r)
        queries[r] = pieceAt(Buffers<Spec>::get().queries[stage.queries], Tile::row(threadInBlock(), 0),
                             Tile::row(0, r * Tile::kColSlots), byte);
      XL_UNROLL
      for (int s = 0; s < Tile::kColSlots; ++s) {
        const Piece key = pieceAt(Buffers<Spec>::get().keys[stage.keys], Tile::col(threadInBlock(), 0),
                                  Tile::col(0, s), byte);
        XL_UNROLL
        for (int i = 0; i < kPerPiece * Tile::kRowSlots; ++i) {
          const int r = i % Tile::kRowSlots, element = i / Tile::kRowSlots;
          f32& sum = sums[Spec::Accumulator::ofRegister(r * Tile::kColSlots + s)];
          sum = fma(queries[r][element], key[element], sum);
        }
      }
    }
  }
  template <int kLeft, class Sums>
  XL_FN static void finish(Sums& /*sums*/) {}

 private:
  using Piece = typename ProductOperands<Spec>::Piece;
  static constexpr int kPerPiece = ProductOperands<Spec>::kPerPiece;

  /// The vector is the xor of a thread's part and a register's part. The swizzle is linear, so the second
  /// part's offset is a constant.
  XL_FN static Piece pieceAt(const u8* buffer, int ofThread, int ofRegister, int byte) {
    using Swizzle = typename Spec::Swizzle;
    const int offset =
        Swizzle::ofThread(ofThread) ^ Swizzle::ofRegister(byte) ^ Swizzle::ofThread(ofRegister);
    return *reinterpret_cast<const Piece*>(buffer + offset);
  }
};

}  // namespace xl
