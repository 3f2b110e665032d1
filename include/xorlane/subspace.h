#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "xorlane/layout.h"

namespace xorlane {

/// The set of all xors of some 64-bit vectors, which is called their span. This class is the one place where
/// xorlane does Gaussian elimination.
///
/// For example, the span of 0b011 and 0b110 is {0, 0b011, 0b101, 0b110}, and its dimension is 2.
///
/// Each inserted vector carries a label, and `solve` xors the labels of the vectors that it uses. With the
/// labels 1 and 2 in the example, `solve(0b101)` is 3 because both vectors are needed, and `solve(0b001)` has
/// no answer. So if the i-th basis of a map has bit i as its label, `solve` finds an input that gives an
/// output. It prefers the vectors that were inserted first.
class Subspace {
 public:
  using Vector = std::uint64_t;

  Subspace() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` must not clear the storage.
  /// The span of `vectors`. The i-th vector gets bit i as its label.
  explicit Subspace(std::span<const Vector> vectors);

  /// Adds `vector` and returns true. If the vector is already in the span, changes nothing and returns false.
  bool insert(Vector vector, Vector label = 0) {
    const Labelled rest = eliminate({vector, label});
    if (rest.vector == 0) return false;
    const int leading = 63 - std::countl_zero(rest.vector);
    rows_[leading] = rest;
    pivots_ |= Vector{1} << leading;
    return true;
  }

  int dimension() const { return std::popcount(pivots_); }
  bool contains(Vector vector) const { return reduce(vector) == 0; }
  /// The least value of `vector ^ v` over all v in this subspace. The result is a linear function of
  /// `vector`.
  Vector reduce(Vector vector) const { return eliminate({vector, 0}).vector; }
  /// Writes `vector` as an xor of inserted vectors, and returns the xor of their labels.
  std::optional<Vector> solve(Vector vector) const {
    const Labelled rest = eliminate({vector, 0});
    return rest.vector == 0 ? std::optional(rest.label) : std::nullopt;
  }
  /// The canonical basis: its vectors ascend, and none has another's highest bit set.
  std::vector<Vector> reducedBasis() const;

  /// Compares the sets of vectors, and ignores the labels.
  bool operator==(const Subspace& other) const { return reducedBasis() == other.reducedBasis(); }

 private:
  struct Labelled {
    Vector vector;
    Vector label;
  };

  Labelled eliminate(Labelled row) const {
    while (const Vector hits = row.vector & pivots_) {
      const Labelled& pivot = rows_[63 - std::countl_zero(hits)];
      row.vector ^= pivot.vector;
      row.label ^= pivot.label;
    }
    return row;
  }

  Vector pivots_ = 0;
  // Indexed by a vector's highest bit. Only the entries that `pivots_` marks are set.
  std::array<Labelled, 64> rows_;
};

/// The least subspace that contains both.
Subspace operator+(const Subspace& a, const Subspace& b);
Subspace intersection(const Subspace& a, const Subspace& b);

/// The flat inputs that `layout` maps to zero. Two inputs hold the same element exactly if their xor is in
/// this kernel. For example, if lanes 0 and 16 hold the same elements, the kernel contains the input lane=16.
Subspace kernel(const LinearLayout& layout);
/// The flat outputs that `layout` reaches.
Subspace image(const LinearLayout& layout);

}  // namespace xorlane
