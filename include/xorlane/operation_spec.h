// An operation as data. docs/writing-an-operation.md is a tutorial, and docs/row-language.md the manual.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace xorlane {

/// Of each: operands, numbers and constants.
inline constexpr int kMaxOperands = 24;

/// What an operand has a value for. Shapes are told from the first operand's.
enum class Per : std::uint8_t {
  element,
  /// With the reduced axes left out, or kept with extent 1. An input may broadcast.
  row,
  /// The reduced axes alone. An input may instead broadcast to the first operand; an output is a sum over
  /// rows.
  column,
  /// With an entry along the axis for each group of columns. An input may broadcast.
  group,
  /// No tensor, but a flag. The dim before the axis then counts queries, of which the last meets the last
  /// column, and the operand is the column that each row meets.
  diagonal,
  /// With any number of entries along the axis, the same for all such operands. Without the axis, with one.
  place,
};

/// The types that an operand may have.
enum class Types : std::uint8_t {
  floats,
  integers,
  indices,  ///< i32 or i64.
  masks,    ///< Floats or boolean.
  any,
  same,         ///< The first operand's.
  sameKind,     ///< Floats if the first operand has them, and otherwise integers.
  columnIndex,  ///< i32 or i64. Rows must have a column, and none beyond the type's range.
  f32,
  floats8,
};

struct OperandSpec {
  std::string name;
  Per per = Per::element;
  Types types = Types::floats;
  /// It is an output, which the body assigns to and cannot read.
  bool written = false;
  /// A call may leave it out.
  bool optional = false;
  /// What the body reads in place of an optional input that the call does not have.
  double fallback = 0;
  /// For an input by element: it may have fewer dims than the first operand, and extents of 1.
  bool broadcasts = false;
  /// For an output by element: the inputs whose memory it may take.
  std::vector<std::string> inPlaceOf;
  /// For an input by column with fewer dims than the first operand: the one that it lacks is the last.
  bool lacksLastDim = false;
};

enum class Range : std::uint8_t {
  any,
  finite,
  notNegative,  ///< And finite.
  positive,     ///< As a normal f32, so that it has a finite reciprocal.
  whole,        ///< Any integer of 64 bits, which the body gets as an i64.
  fraction,     ///< From 0 to 1.
};

/// A value that comes with each launch, as the body's Real unless it is whole.
struct NumberSpec {
  std::string name;
  /// If it is out of range, each call must give the number, unless a `flag` tells the body.
  double fallback = 0;
  Range range = Range::finite;
  /// A constant that each call sets to 0 if this is its fallback, to 2 if it is above `mostUsual`, and else
  /// to 1. A body can then leave out what it would cost.
  std::string flag;
  double mostUsual = std::numeric_limits<double>::infinity();
};

/// An integer that is compiled in, so that each value has kernels of its own. By default it is a flag.
struct ConstantSpec {
  std::string name;
  int fallback = 0;
  int least = 0;
  int most = 1;
};

struct OperationSpec {
  std::string name;
  /// The first is an input by element, which every call has. The layout suits its strides and its type.
  std::vector<OperandSpec> operands;
  std::vector<NumberSpec> numbers;
  std::vector<ConstantSpec> constants;

  /// Device code that defines the body: `template <class Row> XL_FN void function(Row& row)`.
  std::string code;
  /// By default, `name`.
  std::string function;
  /// What a compiler's messages call `code`. By default, `name` and ".cuh".
  std::string fileName;

  /// The most verbs that the body calls one after another. Those in a `together` count as one.
  int stages = 1;
  /// The most numbers that one stage carries for each row. Fewer take less shared and scratch memory.
  int stateSize = 8;
  /// For `inGroups` and operands by group: the constant that is a group's columns, a power of two up to 1024.
  std::string groupSize;
  /// Whether the body would do as well with its columns in another order. Several reduced axes are then taken
  /// in the order of memory.
  bool ignoresColumnOrder = false;
  /// Whether its results have the same bits under any schedule, as a maximum does, so that `batchInvariant`
  /// need cost nothing.
  bool isExact = false;
  /// With `batchInvariant`, all operations that set this fold rows of one length in one order, whatever their
  /// types and other operands. The same first verb then gives the same bits in each.
  bool sharesOrder = false;
  /// An optional input of indices that `lacksLastDim`. With it, the first operand is a matrix of entries, and
  /// stands for the entries that these name. An index out of range gives zeros.
  std::string gather;
  /// Constants and operands with any of which the body holds a Real for each element, as `keep` does. The
  /// schedule then leaves room for that.
  std::vector<std::string> keepsIf;
};

}  // namespace xorlane
