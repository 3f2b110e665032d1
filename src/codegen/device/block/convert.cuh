// Converts a tile from one layout to another, with the Maps (tile/registers.cuh) that header/convert.cpp
// derives and prints in `Spec`. A conversion that only renames registers needs nothing from here but `pick`.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/registers.cuh"
#include "../tile/vector.cuh"

namespace xl {

/// In each round, every lane offers one register and takes the offer of another lane. `Spec::kPacked` rounds
/// of narrow elements share one shuffle.
template <class Spec, class T, int kFrom, int kTo>
XL_FN void convertByShuffles(const T (&from)[kFrom], T (&to)[kTo]) {
  T rounds[Spec::kRounds];
  pick<typename Spec::Offer>(from, rounds);
  XL_UNROLL
  for (int first = 0; first < Spec::kRounds; first += Spec::kPacked) {
    Packet<T, Spec::kPacked> packet;
    XL_UNROLL
    for (int i = 0; i < Spec::kPacked; ++i) packet.words[i] = rounds[first + i];
    packet = shuffle(packet, apply<typename Spec::Partner>(first));
    XL_UNROLL
    for (int i = 0; i < Spec::kPacked; ++i) rounds[first + i] = packet.words[i];
  }
  pick<typename Spec::Take>(rounds, to);
}

/// Writes the tile to swizzled shared memory and reads it back. `Write` and `Read` describe the two sides. On
/// each, the Map `Order` relates the caller's registers to the order of the side's vectors, and the Map
/// `Offset` gives each element's offset in shared memory.
template <class Spec>
struct ConvertByMemory {
  using T = typename Spec::Element;
  using Bits = Unsigned<sizeof(T)>;
  using Write = typename Spec::Write;
  using Read = typename Spec::Read;

  struct Scratch {
    alignas(16) u8 bytes[Spec::kElements * sizeof(T)];
  };

  template <int kFrom, int kTo>
  XL_FN static void run(const T (&from)[kFrom], T (&to)[kTo], Scratch& scratch) {
    using Written = Vector<Bits, Write::kVector>;
    T sent[kFrom];
    pick<typename Write::Order>(from, sent);
    XL_UNROLL
    for (int first = 0; first < kFrom; first += Write::kVector) {
      const Written vector = Written::of([&](int i) { return bitCast<Bits>(sent[first + i]); });
      const bool isCopy =
          (first & Write::kCopyRegisters) != 0 || (threadInBlock() & Write::kCopyThreads) != 0;
      if (!isCopy) at<Write, Written>(scratch, first) = vector;
    }
    Spec::kInWarp ? syncWarp() : syncBlock();
    T received[kTo];
    XL_UNROLL
    for (int first = 0; first < kTo; first += Read::kVector) {
      const auto vector = at<Read, Vector<Bits, Read::kVector>>(scratch, first);
      XL_UNROLL
      for (int i = 0; i < Read::kVector; ++i) received[first + i] = bitCast<T>(static_cast<Bits>(vector[i]));
    }
    pick<typename Read::Order>(received, to);
  }

 private:
  template <class Side, class Run>
  XL_FN static Run& at(Scratch& scratch, int reg) {
    return *reinterpret_cast<Run*>(scratch.bytes + apply<typename Side::Offset>(reg) * sizeof(T));
  }
};

}  // namespace xl
