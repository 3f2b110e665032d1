#include "jit/call/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "codegen/print/print.h"
#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

CallSummary::Integers extentsOf(std::span<const Axis> axes) {
  CallSummary::Integers extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &Axis::extent);
  return extents;
}

std::vector<std::string_view> splitAt(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

template <class Integer = std::int64_t>
Integer integerIn(std::string_view field, std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    fail("`{}` has {:?} where a whole number of {} bits must be", field, text, 8 * sizeof(Integer));
  return value;
}

CallSummary::Integers integersIn(std::string_view field, std::string_view text, char separator) {
  CallSummary::Integers values;
  for (const std::string_view part : splitAt(separator, text)) values.push_back(integerIn(field, part));
  return values;
}

/// Parses a `value` such as "f32[40,1]+3".
CallSummary::Operand parseOperand(const std::string& name, std::string_view value) {
  const std::size_t open = value.find('[');
  const std::size_t close = value.find(']', open);
  if (close == std::string_view::npos)
    fail("the strides of `{}` have no closing bracket; they are written with no spaces, as in [40,1]", name);
  std::array<std::string_view, kDTypeCount> types;
  for (int type = 0; type < kDTypeCount; ++type) types[type] = nameOf(static_cast<DType>(type));
  const auto* type = std::ranges::find(types, value.substr(0, open));
  if (type == types.end())
    fail("`{}` has the unknown type {:?}; the types are {}", name, value.substr(0, open),
         fmt::join(types, ", "));
  const std::string_view misalignment = value.substr(close + 1);
  if (!misalignment.empty() && misalignment[0] != '+')
    fail("the strides of `{}` are followed by {:?}", name, misalignment);
  return {name, static_cast<DType>(type - types.begin()),
          integersIn(name, value.substr(open + 1, close - open - 1), ','),
          misalignment.empty() ? 0 : integerIn<int>(name, misalignment.substr(1))};
}

void parseField(CallSummary& call, std::string_view word) {
  if (word == "dependentLaunch") {
    call.dependentLaunch = true;
    return;
  }
  const std::size_t equals = word.find('=');
  if (equals == std::string_view::npos) fail("{:?} is neither `name=value` nor `dependentLaunch`", word);
  const std::string name(word.substr(0, equals));
  const std::string_view value = word.substr(equals + 1);
  requireIdentifierPart(name, "a field");
  // A spec may name a constant `k` or `rows` too, so a field's position decides what it is.
  if (value.find('[') != std::string_view::npos) {
    call.operands.push_back(parseOperand(name, value));
  } else if (!call.operands.empty()) {
    call.constants.push_back({name, integerIn<int>(name, value)});
  } else if (name == "rows") {
    call.rows = integerIn(name, value);
  } else if (name == "cols" || name == "inner") {
    (name == "cols" ? call.cols : call.inner) = integersIn(name, value, 'x');
  } else if (name == "k") {
    call.k = integerIn(name, value);
  } else {
    fail("`{}` is unknown: before the operands, such as input=f32[40,1], come only rows, cols, inner and k",
         name);
  }
}

}  // namespace

CallSummary CallSummary::of(const Problem& problem, const Schedule& schedule) {
  const OperationSpec& spec = problem.definition->spec;
  CallSummary call{.operation = spec.name,
                   .rows = tuningRows(problem),
                   .cols = extentsOf(problem.cols),
                   .inner = extentsOf(std::span(problem.rows).subspan(1)),
                   .dependentLaunch = schedule.dependentLaunch};
  if (problem.per(Per::place) != 0) call.k = problem.k;
  for (const int operand : Members(problem.given)) {
    call.operands.push_back(
        {spec.operands[operand].name, problem.type(operand), {}, problem.misalignments[operand]});
    for (const AxisList* axes : {&problem.rows, &problem.cols}) {
      for (const Axis& axis : *axes) call.operands.back().strides.push_back(axis.strides[operand]);
    }
  }
  for (int i = 0; const ConstantSpec& constant : spec.constants) {
    if (const int value = problem.constants[i++]; value != constant.fallback)
      call.constants.push_back({constant.name, value});
  }
  return call;
}

CallSummary CallSummary::parse(std::string_view text) {
  const std::vector<std::string_view> words = splitAt(' ', text);
  if (text.empty()) fail("it is empty");
  if (std::ranges::count(words, "") > 0)
    fail("it has a stray space; one space parts each field from the next");
  CallSummary call{.operation = std::string(words[0])};
  requireIdentifierPart(call.operation, "the operation");
  for (const std::string_view word : std::span(words).subspan(1)) parseField(call, word);
  if (call.rows < 1) fail("it needs `rows`, of 1 or more, before the operands");
  if (call.cols.empty()) fail("it needs `cols` before the operands");
  if (call.operands.empty()) fail("it has no operand, such as input=f32[40,1]");
  const std::size_t dims = 1 + call.inner.size() + call.cols.size();
  for (const Operand& operand : call.operands) {
    if (operand.strides.size() != dims)
      fail("`{}` needs {} strides, one for each dim, but has {}", operand.name, dims, operand.strides.size());
  }
  if (const std::string usual = call.text(); usual != text) fail("it must be written \"{:.400}\"", usual);
  return call;
}

std::string CallSummary::text() const {
  std::string line = fmt::format("{} rows={} cols={}", operation, rows, fmt::join(cols, "x"));
  if (!inner.empty()) line += fmt::format(" inner={}", fmt::join(inner, "x"));
  if (k) line += fmt::format(" k={}", *k);
  for (const auto& [name, type, strides, misalignment] : operands) {
    line += fmt::format(" {}={}[{}]", name, nameOf(type), fmt::join(strides, ","));
    if (misalignment != 0) line += fmt::format("+{}", misalignment);
  }
  for (const auto& [name, value] : constants) line += fmt::format(" {}={}", name, value);
  return dependentLaunch ? line + " dependentLaunch" : line;
}

const CallSummary::Operand* CallSummary::operand(std::string_view name) const {
  const auto found = std::ranges::find(operands, name, &Operand::name);
  return found != operands.end() ? &*found : nullptr;
}

}  // namespace xorlane
