#include "jit/tuning/entry_checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

#include "codegen/schedule/tiling.h"
#include "jit/call/call.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

template <class Specs>
std::string listOfNames(const Specs& specs) {
  std::vector<std::string_view> names;
  names.reserve(specs.size());
  for (const auto& spec : specs) names.emplace_back(spec.name);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

/// The Levenshtein distance, ignoring case.
int editDistance(std::string_view a, std::string_view b) {
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (std::size_t i = 0; i < b.size(); ++i) {
      const int replaced = diagonal + (std::tolower(letter) == std::tolower(b[i]) ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string whyOperandsMismatch(const CallSummary& entry, const Definition& operation) {
  OperandSet given = 0;
  for (const auto& [name, type, strides, misalignment] : entry.operands) {
    const int index = operation.operandNamed(name);
    if (index < 0)
      return fmt::format("has no operand `{}`; it has {}", name, listOfNames(operation.spec.operands));
    if (given > only(index))
      return fmt::format("has its operands in the order {}", listOfNames(operation.spec.operands));
    given |= only(index);
  }
  for (const int missing : Members(operation.required & ~given))
    return fmt::format("needs the operand `{}`", operation.operand(missing).name);
  for (const auto& [name, type, strides, misalignment] : entry.operands) {
    const OperandSpec& spec = operation.operand(operation.operandNamed(name));
    const auto wanted = spec.per == Per::diagonal
                            ? expectedTypeIfWrong(type, Types::same, DType::i64)
                            : expectedTypeIfWrong(type, spec.types, entry.operands[0].type);
    if (wanted) return fmt::format("takes {} as `{}`, not {}", *wanted, name, nameOf(type));
  }
  const bool hasK = (given & operation.operandsPer(Per::place)) != 0;
  return hasK == entry.k.has_value() ? "" : hasK ? "needs `k` before the operands" : "has no `k`";
}

std::string whyConstantsMismatch(const CallSummary& entry, const Definition& operation) {
  int last = -1;
  for (const auto& [name, value] : entry.constants) {
    const int index = operation.constantNamed(name);
    if (index < 0)
      return fmt::format("has no constant `{}`; it has {}", name, listOfNames(operation.spec.constants));
    if (std::exchange(last, index) > index)
      return fmt::format("has its constants in the order {}", listOfNames(operation.spec.constants));
    const ConstantSpec& spec = operation.spec.constants[index];
    if (value == spec.fallback)
      return fmt::format("has {}={} by default, so an entry leaves it out", name, value);
    // A number's flag is set from that number, and need not lie in the constant's range.
    const bool isFlag = std::ranges::count(operation.spec.numbers, name, &NumberSpec::flag) > 0;
    if (!isFlag && (value < spec.least || value > spec.most))
      return fmt::format("takes `{}` from {} to {}, not {}", name, spec.least, spec.most, value);
  }
  return "";
}

}  // namespace

void checkIsPossible(const CallSummary& entry) {
  if (const std::int64_t rounded = ceilPow2(std::min(entry.rows, kMostTuningRows)); entry.rows != rounded) {
    fail("`rows` is rounded up to a power of two, of at most {}, so {} rows are written rows={}",
         kMostTuningRows, entry.rows, rounded);
  }
  const auto isNegative = [](std::int64_t extent) { return extent < 0; };
  if (std::ranges::any_of(entry.cols, isNegative) || std::ranges::any_of(entry.inner, isNegative) ||
      entry.k.value_or(0) < 0)
    fail("`cols`, `inner` and `k` cannot be negative");
  std::set<std::string_view> names;
  const auto requireOnce = [&](const std::string& name) {
    if (!names.insert(name).second) fail("`{}` is given twice", name);
  };
  for (const auto& [name, type, strides, misalignment] : entry.operands) {
    requireOnce(name);
    if (const int most = kVectorBytes / sizeOf(type) - 1; misalignment < 0 || misalignment > most)
      fail("`{}` can start 0 to {} elements past a 16-byte boundary, not {}", name, most, misalignment);
  }
  for (const auto& [name, value] : entry.constants) requireOnce(name);
}

std::string whyEntryMismatches(const CallSummary& entry, const Definition& operation) {
  std::string reason = whyOperandsMismatch(entry, operation);
  if (reason.empty()) reason = whyConstantsMismatch(entry, operation);
  return reason.empty() ? "" : fmt::format("{} {}", operation.name(), reason);
}

std::string whyEntryLooksMistyped(const CallSummary& entry) {
  const Definition* nearest = nullptr;
  int least = 0;
  for (const Operation& builtIn : builtInOperations()) {
    const Definition& own = builtIn.definition();
    const auto shared = std::ranges::count_if(
        entry.operands, [&](const CallSummary::Operand& each) { return own.operandNamed(each.name) >= 0; });
    if (own.name() == entry.operation) return shared > 0 ? whyEntryMismatches(entry, own) : "";
    if (shared < std::ssize(entry.operands)) continue;
    if (const int distance = editDistance(entry.operation, own.name());
        nearest == nullptr || distance < least) {
      nearest = &own;
      least = distance;
    }
  }
  if (nearest == nullptr) return "";
  return fmt::format("the library has no operation `{}`; the nearest name is `{}`", entry.operation,
                     nearest->name());
}

}  // namespace xorlane
