// Linear algebra on lists of bit vectors, for the analyses that must choose a basis. The span of a list is
// the set of all xors of its vectors.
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
/// The candidates that are not in the span of `base` and of the earlier candidates. For the base {1} and the
/// candidates {1, 2, 3, 4}, the result is {2, 4}.
Vectors extension(std::span<const Word> base, std::span<const Word> candidates);
/// Takes up to `size` independent vectors, from `first` and then from `pool`.
Vectors basisOfSize(int size, std::span<const Word> first, std::span<const Word> pool);
/// A basis of the inputs that map to zero, ordered by their highest bits. The map has up to 64 `bases`. For
/// the bases {1, 2, 3}, the result is {0b111}, since 1 ^ 2 ^ 3 is 0.
Vectors kernelOf(std::span<const Word> bases);

/// Returns a basis of a largest subspace of `whole` that has only zero in common with `u`, and likewise with
/// `w`. `u` and `w` have equal dimensions, and lie in the span of `whole`.
///
/// The result has the vectors that extend `u` and `w` together to `whole`. It also xors each vector that only
/// `u` has with one that only `w` has. For u = {1}, w = {2} and whole = {1, 2, 4}, that gives {4, 1 ^ 2}.
Vectors commonComplement(std::span<const Word> u, std::span<const Word> w, std::span<const Word> whole);

}  // namespace xorlane
