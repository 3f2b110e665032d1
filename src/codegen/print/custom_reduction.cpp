// Prints a CustomReduction as a reducer of the row language.
#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

// A compiler's time grows faster than linearly with both the length and the nesting of an expression.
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
  using namespace fmt::literals;
  if (sizeOf(reduction.accumulator) < 4)
    fail("customReduction: the accumulator must have 32 or 64 bits, and {} has not",
         nameOf(reduction.accumulator));
  // Each expression is printed on lines of its own, with its field's name as the file name, so that a
  // compiler's message points into the expression.
  const auto asState = [](std::string_view field, const std::string& expression) {
    checkExpression(field, expression);
    return fmt::format("State(\n{})", asFile(field, expression));
  };
  const std::string mapped = asState("map", reduction.map);
  // C++17 allows no lambda in `decltype`.
  const bool hasLambda = reduction.map.find('{') != std::string::npos;
  return fmt::format(R"(struct Custom {{
  using State = {state};
  XL_FN static State identity() {{ return {identity}; }}
  template <class X>
  XL_FN static State map(X x, i64 i) {{ return {map}; }}
  XL_FN static State combine(State a, State b) {{ return {combine}; }}
  XL_FN static State finish(State a, i64 n) {{ return {finish}; }}
  // `map` gets each element in a type that holds both it and a State. If `map` would not compile with that
  // type, as `x & 1` would not with a float, it gets a State.
  template <class X>
  XL_FN static auto seenAs(X x, i64 i, int) -> decltype(static_cast<void>({probe}), X());
  template <class X>
  XL_FN static State seenAs(X, i64, long);
{generated}  template <class X, class Col>
  XL_FN static auto of(const X& x, const Col& col) {{
    using Element = typename X::Value;
    using Seen = decltype(seenAs(Element() + State(), 0, 0));
    return row::foldOf(row::map([](Element value, i64 i) {{ return map(static_cast<Seen>(value), i); }}, x, col), identity(),
                       [](State a, State b) {{ return combine(a, b); }}, [](State a, i64 n) {{ return finish(a, n); }});
  }}
}};

)",
                     "state"_a = nameOf(reduction.accumulator),
                     "identity"_a = asState("identity", reduction.identity), "map"_a = mapped,
                     "combine"_a = asState("combine", reduction.combine),
                     "finish"_a = asState("finish", reduction.finish), "probe"_a = hasLambda ? "0" : mapped,
                     "generated"_a = asFile("generated", ""));
}

}  // namespace xorlane
