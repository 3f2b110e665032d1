// Constructions on lists of vectors, for the analyses that must choose bases.
#pragma once

#include <span>
#include <vector>

#include "layout/bits.h"
#include "xorlane/subspace.h"

namespace xorlane {

using Vectors = std::vector<Word>;

inline Vectors toVectors(std::span<const Word> vectors) { return {vectors.begin(), vectors.end()}; }
Vectors joined(std::span<const Word> first, std::span<const Word> second);
/// The xor of the vectors that the bits of `selection` pick.
Word combination(std::span<const Word> vectors, Word selection);
/// Those of `candidates` that, taken in order, add something to the span of `base`.
Vectors extension(std::span<const Word> base, std::span<const Word> candidates);
/// A basis that starts with what it can of `first`, and has `size` vectors if `pool` has enough.
Vectors basisOfSize(int size, std::span<const Word> first, std::span<const Word> pool);
/// A basis of the inputs that the map with these bases, up to 64, sends to zero, in order of leading bit.
Vectors kernelOf(std::span<const Word> bases);

/// For `u` and `w` of equal dimension within the span of `whole`: a basis of a largest subspace that meets
/// each only in zero. It pairs what only `u` has with what only `w` has, and adds what neither has.
Vectors commonComplement(std::span<const Word> u, std::span<const Word> w, std::span<const Word> whole);

}  // namespace xorlane
