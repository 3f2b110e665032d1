// The device class that does each row operation.
#include "codegen/print/print.h"

namespace xorlane {

RowOperation rowOperationOf(const Operation& operation, std::string_view spec) {
  constexpr std::array<std::string_view, 10> kReductions{"Fold<{0}, Sum<{0}>>",
                                                         "Fold<{0}, Product<{0}>>",
                                                         "Fold<{0}, SumOfSquares<{0}>>",
                                                         "Fold<{0}, Mean<{0}>>",
                                                         "Variance<{0}>",
                                                         "LogSumExp<{0}>",
                                                         "Fold<{0}, Extreme<{0}, true>>",
                                                         "Fold<{0}, Extreme<{0}, false>>",
                                                         "ArgExtreme<{0}, true>",
                                                         "ArgExtreme<{0}, false>"};
  switch (operation.kind) {
    case Kind::softmax: return {"softmax.cuh", fmt::format("Softmax<{}, {}>", spec, operation.log)};
    case Kind::softmaxBackward:
      return {"softmax_backward.cuh", fmt::format("SoftmaxBackward<{}, {}>", spec, operation.log)};
    case Kind::rmsNorm: return {"rms_norm.cuh", fmt::format("RmsNorm<{}>", spec)};
    default: break;
  }
  const std::string_view type = operation.custom != nullptr
                                    ? "Fold<{0}, Custom>"
                                    : kReductions.at(static_cast<std::size_t>(operation.reduction));
  return {"reductions.cuh", fmt::format(fmt::runtime(type), spec)};
}

std::string printCustomRule(const CustomReduction& reduction) {
  // Each expression has lines of its own, under its field's name, so that a compiler's message points into
  // it.
  const auto function = [](std::string_view signature, std::string_view field,
                           const std::string& expression) {
    return fmt::format("  XL_FN static State {} {{ return State(\n#line 1 \"{}\"\n{}\n); }}\n", signature,
                       field, expression);
  };
  return fmt::format(
      "struct Custom {{\n"
      "  using State = {};\n"
      "  static constexpr bool kHasNeutral = false;\n"
      "  XL_FN static Spec::Input::Element neutral() {{ return {{}}; }}\n"
      "{}{}{}{}#line 1 \"kernel\"\n}};\n\n",
      nameOf(reduction.accumulator), function("identity()", "identity", reduction.identity),
      function("map(State x, i64 i)", "map", reduction.map),
      function("combine(State a, State b)", "combine", reduction.combine),
      function("finish(State a, i64 n)", "finish", reduction.finish));
}

}  // namespace xorlane
