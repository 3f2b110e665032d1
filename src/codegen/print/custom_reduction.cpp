// A CustomReduction as a reducer of the row language.
#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

// Compilers spend more than linear time on either.
constexpr std::size_t kMostExpressionBytes = 64 << 10;
constexpr int kMostNesting = 256;

void checkExpression(std::string_view field, const std::string& expression) {
  if (expression.find_first_not_of(" \t\r\n") == std::string::npos)
    fail("customReduction: map, combine, identity and finish each need an expression");
  if (expression.size() > kMostExpressionBytes)
    fail("customReduction: `{}` has {} bytes; the most is {}", field, expression.size(),
         kMostExpressionBytes);
  int depth = 0;
  for (const char c : expression) {
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (depth > kMostNesting) fail("customReduction: `{}` nests more than {} brackets", field, kMostNesting);
  }
}

}  // namespace

std::string printCustomReducer(const CustomReduction& reduction) {
  if (sizeOf(reduction.accumulator) < 4)
    fail("customReduction: the accumulator must have 32 or 64 bits, and {} has not",
         nameOf(reduction.accumulator));
  // Each expression has lines of its own, under its field's name, so that a compiler's message points into
  // it.
  const auto function = [](std::string_view signature, std::string_view field,
                           const std::string& expression) {
    checkExpression(field, expression);
    return fmt::format("  XL_FN static State {} {{ return State(\n{}); }}\n", signature,
                       asFile(field, expression));
  };
  return fmt::format(
      "struct Custom {{\n"
      "  using State = {};\n"
      "{}{}{}{}{}"
      "  template <class X, class Col>\n"
      "  XL_FN static auto of(const X& x, const Col& col) {{\n"
      "    return row::foldOf(row::map([](State value, i64 i) {{ return map(value, i); }}, x, col), "
      "identity(),\n"
      "                       [](State a, State b) {{ return combine(a, b); }}, [](State a, i64 n) {{ return "
      "finish(a, n); }});\n"
      "  }}\n"
      "}};\n\n",
      nameOf(reduction.accumulator), function("identity()", "identity", reduction.identity),
      function("map(State x, i64 i)", "map", reduction.map),
      function("combine(State a, State b)", "combine", reduction.combine),
      function("finish(State a, i64 n)", "finish", reduction.finish), asFile("generated", ""));
}

}  // namespace xorlane
