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
    Integers strides;  ///< Along the outermost dim of rows, then along `inner`, and then along `cols`.
    int phase = 0;     ///< The elements between a 16-byte boundary and its first one.
  };
  struct Constant {
    std::string name;
    int value;
  };

  static CallSummary of(const Problem& problem, const Schedule& schedule);
  /// Takes exactly the text that `text()` gives. Throws ArgumentError with the cause for any other.
  static CallSummary parse(std::string_view text);
  std::string text() const;

  /// Null if the call has no operand of that name.
  const Operand* operand(std::string_view name) const;

  std::string operation;
  std::int64_t rows = 0;  ///< Rounded as for a schedule: see `tuningRows`.
  Integers cols;          ///< The extents of the reduced dims, after merging.
  Integers inner;         ///< Those of the other dims, without the outermost.
  std::optional<std::int64_t> k;
  std::vector<Operand> operands;
  std::vector<Constant> constants;  ///< Only those that differ from their defaults.
  bool dependentLaunch = false;
};

}  // namespace xorlane
