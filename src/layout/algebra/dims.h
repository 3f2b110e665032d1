// Helpers for the flat form of a layout, in which the coordinates along all dims share one 64-bit word.
//
// For the dims [col (size 32), row (size 4)], col is bits 0 to 4 and row is bits 5 and 6. So col 7 of row 1
// is the flat word 39.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "layout/bits.h"
#include "xorlane/layout.h"

namespace xorlane {

using Dim = LinearLayout::Dim;
using DimList = LinearLayout::DimList;

/// The bits of a flat word that one dim takes.
struct Field {
  int offset = 0;
  int bits = 0;

  Word get(Word flat) const { return shiftDown(flat, offset) & lowMask(bits); }
  Word put(Word value) const { return shiftUp(value & lowMask(bits), offset); }
};

inline std::optional<Field> findField(const DimList& dims, DimName name) {
  int offset = 0;
  for (const Dim& dim : dims) {
    if (dim.name == name) return Field{offset, dim.bits};
    offset += dim.bits;
  }
  return std::nullopt;
}

/// A dim that is not there counts as one of size one.
inline Field fieldOrEmpty(const DimList& dims, DimName name) {
  return findField(dims, name).value_or(Field{});
}

/// Throws if there is no such dim. Here and below, `operation` is the name that starts the error message.
Field requireField(const DimList& dims, DimName name, std::string_view operation);

inline int totalBits(const DimList& dims) {
  int bits = 0;
  for (const Dim& dim : dims) bits += dim.bits;
  return bits;
}
std::vector<DimName> namesOf(const DimList& dims);
bool haveSameNames(const DimList& a, const DimList& b);
/// Splits a flat word into one coordinate for each dim.
LinearLayout::Basis unflatten(Word flat, const DimList& dims);
/// Returns text for error messages, such as "[row (size 4), col (size 32)]".
std::string describe(const DimList& dims);
/// Throws unless `size` is a power of two.
int sizeToBits(Word size, DimName name, std::string_view operation);
DimList toDimList(const LinearLayout::DimValues& sizes, std::string_view operation);
/// Throws if a name repeats or the dims do not fit in a word.
void checkDims(const DimList& dims, std::string_view operation);

/// As LinearLayout's constructor, but with each out size given in bits, so that a size may be 2^64.
LinearLayout fromBasesAndBits(const LinearLayout::Bases& bases, const DimList& outs);

/// Converts a flat word from one list of dims to another, matching the dims by name.
class Repacker {
 public:
  Repacker() = default;
  Repacker(const DimList& from, const DimList& to) {
    for (const Dim& dim : from) move(fieldOrEmpty(from, dim.name), fieldOrEmpty(to, dim.name));
  }

  /// Adds a move of the field `from` to the field `to`. High bits that do not fit are dropped.
  void move(Field from, Field to) {
    const int bits = std::min(from.bits, to.bits);
    if (bits > 0) moves_.push_back({lowMask(bits) << from.offset, to.offset - from.offset});
  }

  Word operator()(Word flat) const {
    Word result = 0;
    for (const Move& move : moves_) result |= std::rotl(flat & move.mask, move.distance);
    return result;
  }

 private:
  struct Move {
    Word mask;
    int distance;
  };
  InlineVector<Move, LinearLayout::kMaxDims> moves_;
};

/// Assembles a layout with no checks, for callers whose dims and bases are already known to be valid.
struct LayoutBuilder {
  LayoutBuilder(const DimList& ins, const DimList& outs) {
    layout.ins_ = ins;
    layout.outs_ = outs;
  }
  void add(Word basis) { layout.flat_.push_back(basis); }

  LinearLayout layout;
};

}  // namespace xorlane
