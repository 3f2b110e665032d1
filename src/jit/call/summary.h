// A call's operation, shape, types and strides, in a form that means the same in every process. Tuning tables
// and bundles store it as one line of text:
//
//   topK rows=8 cols=40 k=5 input=f32[41,1]+1 output=f32[5,1] indices=i32[5,1] largest=0
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/problem.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct CallSummary {
  using Integers = std::vector<std::int64_t>;
  struct Operand {
    std::string name;
    DType type;
    /// The strides along the outermost row dim, then along `inner`, and then along `cols`.
    Integers strides;
    int misalignment = 0;  ///< The distance from a 16-byte boundary, in elements.
  };
  struct Constant {
    std::string name;
    int value;
  };

  static CallSummary of(const Problem& problem, const Schedule& schedule);
  /// Accepts exactly the text that `text()` gives, and throws ArgumentError with the cause for any other.
  static CallSummary parse(std::string_view text);
  std::string text() const;

  /// Null if the call has no operand of that name.
  const Operand* operand(std::string_view name) const;

  std::string operation;
  std::int64_t rows = 0;  ///< The row count, rounded up by `tuningRows`.
  Integers cols;          ///< The extents of the reduced dims, after merging.
  Integers inner;         ///< The extents of the row dims, without the outermost.
  std::optional<std::int64_t> k;
  std::vector<Operand> operands;
  std::vector<Constant> constants;  ///< Only the constants that differ from their defaults.
  bool dependentLaunch = false;
};

}  // namespace xorlane
