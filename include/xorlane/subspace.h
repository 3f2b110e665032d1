#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "xorlane/layout.h"

namespace xorlane {

/// A subspace of F2^64, in echelon form: the one place where xorlane does Gaussian elimination.
///
/// Each vector comes with a label, and labels are xored as their vectors are. With the label of a map's
/// i-th basis set to bit i, `solve` gives preimages, made of the earliest bases that can.
class Subspace {
 public:
  using Vector = std::uint64_t;

  Subspace() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` must not clear the storage.
  /// The span of `vectors`, the i-th labelled with bit i.
  explicit Subspace(std::span<const Vector> vectors);

  /// Adds `vector` and returns true, unless it is in the span already.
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
  /// The least element of `vector` + this subspace. Linear in `vector`.
  Vector reduce(Vector vector) const { return eliminate({vector, 0}).vector; }
  /// The xor of the labels of those accepted vectors that add up to `vector`.
  std::optional<Vector> solve(Vector vector) const {
    const Labelled rest = eliminate({vector, 0});
    return rest.vector == 0 ? std::optional(rest.label) : std::nullopt;
  }
  /// The one ascending basis in which no vector has another's leading bit.
  std::vector<Vector> reducedBasis() const;

  /// As sets, whatever their labels.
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
  std::array<Labelled, 64> rows_;  // By leading bit; set only where `pivots_` says.
};

/// The least subspace that contains both.
Subspace operator+(const Subspace& a, const Subspace& b);
Subspace intersection(const Subspace& a, const Subspace& b);

/// The flat inputs that `layout` sends to zero: those that lead from a holder to the holder of a copy.
Subspace kernel(const LinearLayout& layout);
/// The flat outputs that `layout` reaches.
Subspace image(const LinearLayout& layout);

}  // namespace xorlane
