// An OperationSpec declares an operation's arguments and its body. docs/writing-an-operation.md is a
// tutorial, and docs/row-language.md is the manual.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace xorlane {

/// A spec may have this many operands, this many numbers and this many constants.
inline constexpr int kMaxOperands = 28;

/// What an operand has one value for, which decides its shape. The examples are for a first operand of R x C,
/// with its rows along the last axis.
enum class Per : std::uint8_t {
  /// R x C: the shape of the first operand.
  element,
  /// R or R x 1: the reduced axes are left out, or kept with extent 1. An input may broadcast.
  row,
  /// C: only the reduced axes. An input may instead have any shape that broadcasts to the first operand's. An
  /// output is a sum over the rows. It may instead have all of the first operand's dims, with an extent of 1
  /// along those to be summed: B x 1 x C beside B x T x C has a sum for each of the B.
  column,
  /// R x ceil(C / group size): one value for each group of columns. An input may broadcast.
  group,
  /// A flag for causal masks, with no tensor. If the call sets it, the dim before the axis counts queries,
  /// and the body reads each row's column on the diagonal. The last query is on the last column: with 3
  /// queries and 5 columns, the values are 2, 3 and 4.
  diagonal,
  /// R x k, where k is any number that is the same for all such operands. The shape R means that k is 1.
  place,
  /// An input of N x W, for any N and W. With `gather`, each row of the call takes one of those N rows.
  table,
  /// An input of R x N, for any N: a list for each row, from which `gather` takes elements. It may have
  /// extents of 1 in place of R's, or be one list of N for all rows.
  lookup,
};

/// The types that an operand may have.
enum class Types : std::uint8_t {
  floats,
  integers,
  indices,  ///< i32 or i64.
  masks,    ///< A float type or boolean.
  any,
  same,      ///< The type of the first operand.
  sameKind,  ///< A float type if the first operand has one, and otherwise an integer type.
  /// i32 or i64, for an output that holds a column. Rows must not be empty, and the last column must fit in
  /// the type.
  columnIndex,
  f32,
  floats8,  ///< f8e4m3fn, f8e5m2 or f8e4m3fnuz.
  /// For an operand by element: floats of 4 bits (e2m1), two to a byte, with the even column in the low bits.
  /// The tensor has the type u8 and the shape R x C/2. If it is the first operand, its rows have two columns
  /// for each byte.
  e2m1x2,
  bitmask,  ///< i32 or u32, for an operand by groups of 32 columns, with a bit for each.
};

struct OperandSpec {
  std::string name;
  Per per = Per::element;
  Types types = Types::floats;
  /// The operand is an output, which the body assigns to and cannot read.
  bool written = false;
  /// A call may leave the operand out.
  bool optional = false;
  /// What the body reads in place of an optional input that the call does not have.
  double fallback = 0;
  /// An input by element may then have fewer dims than the first operand, and extents of 1.
  bool broadcasts = false;
  /// For an output by element: the names of the inputs that it may overwrite in place.
  std::vector<std::string> inPlaceOf;
  /// An input by column that has fewer dims than the first operand then lacks the last dim. For example,
  /// weights of T x k go with a first operand of T x k x C.
  bool lacksLastDim = false;
};

/// The values that a number may have.
enum class Range : std::uint8_t {
  any,
  finite,
  notNegative,  ///< Finite, and 0 or more.
  positive,     ///< A positive normal f32, so that its reciprocal is finite.
  whole,        ///< Any integer of 64 bits, which the body gets as an i64.
  fraction,     ///< From 0 to 1.
};

/// A scalar that is passed at launch, so changing it compiles nothing. The body gets it as a `Real`, or as an
/// i64 with `Range::whole`.
struct NumberSpec {
  std::string name;
  /// The value when a call does not give the number. If this is outside `range` and the number has no `flag`,
  /// every call must give the number.
  double fallback = 0;
  Range range = Range::finite;
  /// The name of a constant that each call sets from this number: 0 if the number equals `fallback`, 2 if it
  /// is above `mostUsual`, and otherwise 1. The body can test the constant, and compile away the work for an
  /// unused number.
  std::string flag;
  double mostUsual = std::numeric_limits<double>::infinity();
};

/// An integer that is compiled in, so that each value has kernels of its own. The default range makes it a
/// flag.
struct ConstantSpec {
  std::string name;
  int fallback = 0;
  int least = 0;
  int most = 1;
};

/// What a body costs. With these counts, the schedule estimates the time of each way to hold, stream or split
/// a row. They change only the speed and the order of a sum, and rough counts will do. The default stands for
/// a softmax.
struct BodyCost {
  /// The instructions for each element, in all the stages and stores together. A softmax has about 10.
  int perElement = 0;
  /// The instructions on values by row, which each of a row's threads repeats. A softmax has about 40.
  int perRow = 0;
  /// The bytes that a held row keeps in registers for each element from one stage to the next, beyond those
  /// of its inputs. If `keep(x)` takes the place of one 16-bit input, this is 2.
  int liveBytes = 0;
};

/// The instructions that each element also takes if a call gives the operand `name`, or sets that constant.
struct ExtraCost {
  std::string name;
  int perElement = 0;
};

/// The most scans, such as `cumsum`, that a body makes in each direction. A scan is not a stage.
struct BodyScans {
  int forward = 0;
  int reverse = 0;
  /// The name of a constant. If a call sets it, the two counts change places.
  std::string reversedIf;
};

struct OperationSpec {
  std::string name;
  /// The first operand must be an input by element that is not optional and does not broadcast. The schedule
  /// picks a layout that suits its strides and its type.
  std::vector<OperandSpec> operands;
  std::vector<NumberSpec> numbers;
  std::vector<ConstantSpec> constants;

  /// Device code that defines the body: `template <class Row> XL_FN void function(Row& row)`.
  std::string code;
  /// The name of the body's function in `code`. The default is `name`.
  std::string function;
  /// The name of `code` in the compiler's messages. The default is `name` + ".cuh".
  std::string fileName;

  /// The most verbs (reductions, such as `sum`) that the body calls one after another. The verbs in one
  /// `together` count as one.
  int stages = 1;
  /// The most numbers that one stage or scan accumulates for each row. A smaller value takes less shared and
  /// scratch memory.
  int stateSize = 8;
  /// For `inGroups` and operands by group: the name of the constant that gives a group's width in columns.
  /// The width is a power of two up to 1024.
  std::string groupSize;
  /// Set this if the result does not depend on the order of the columns. The library may then walk several
  /// reduced axes in the order of memory.
  bool ignoresColumnOrder = false;
  /// Set this if the results have the same bits under any schedule, as a maximum does. `batchInvariant` then
  /// costs nothing.
  bool isExact = false;
  /// With `batchInvariant`, all operations that set this reduce rows of a given length in the same order,
  /// whatever their types and other operands. If they start with the same verb, it gives the same bits in
  /// each.
  bool sharesOrder = false;
  /// The name of an optional input of indices that `lacksLastDim`. If a call gives it, the first operand is a
  /// matrix of E x C, and the body sees `first[index]`: T x k x C for an index of T x k. An index out of
  /// range gives zeros. All outputs must be by row.
  std::string gather;
  /// The names of constants and operands that make the body hold a `Real` for each element, as `keep` does.
  /// If a call sets or gives any of them, the schedule leaves registers free for those values.
  std::vector<std::string> keepsIf;
  /// For `partner`: the name of the constant that gives the width of the groups of columns within which
  /// elements have their partners. The width is a power of two up to 1024, and need not be the `groupSize`.
  std::string partnerGroupSize;
  /// Set this if the body calls `row.index()` or `row.random(seed)`. The library then takes the rows in the
  /// order of the dims, and not in that of memory.
  bool usesRowIndex = false;
  BodyCost cost;
  BodyScans scans;
  std::vector<ExtraCost> costsIf;
};

}  // namespace xorlane
