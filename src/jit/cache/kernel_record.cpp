#include "jit/cache/kernel_record.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/schedule/any_length.h"
#include "jit/cache/disk_cache.h"
#include "jit/call/summary.h"
#include "jit/json/public_types.h"

namespace xorlane {
namespace {

/// Lists the differences between a call ("ours", "here") and one kernel ("theirs", "there").
class CallDiff {
 public:
  struct Side {
    const KernelRecord& record;
    CallSummary call = CallSummary::parse(record.call);
    std::int64_t length = std::reduce(call.cols.begin(), call.cols.end(), std::int64_t{1}, std::multiplies());
  };

  CallDiff(const Problem& problem, const Side& ours, const Side& theirs)
      : problem_(problem), ours_(ours), theirs_(theirs) {
    compareOperands();
    compareOptions();
    compareSizes();
    compareStrides();
    compareAddresses();
    if (ours.call.rows != theirs.call.rows)
      add(kRowCount, "the row count, rounded up, is", ours.call.rows, theirs.call.rows);
    if (ours.record.body != theirs.record.body && found_[kArguments].empty())
      found_[kArguments].emplace_back("the operation's code, or a value that is compiled into it, differs");
  }

  /// The nearest kernel is the one with the smallest distance.
  auto distance() const {
    return std::tuple(found_[kArguments].size(), std::abs(ours_.length - theirs_.length),
                      found_[kStrides].size(), found_[kAddresses].size(), found_[kRowCount].size(), text());
  }

  std::string text() const {
    for (const std::vector<std::string>& differences : found_) {
      if (!differences.empty()) return fmt::format("{}", fmt::join(differences, "; "));
    }
    return "";
  }

 private:
  /// One difference often causes others of a later kind: another length gives other strides, for example. The
  /// text therefore lists only the first kind that has any.
  enum Kind : std::uint8_t { kArguments, kStrides, kAddresses, kRowCount, kKinds };

  void add(Kind kind, std::string_view what, const auto& here, const auto& there) {
    found_.at(kind).push_back(fmt::format("{} {} here and {} there", what, here, there));
  }
  void compare(std::string_view name, const auto& here, const auto& there) {
    if (here != there) add(kArguments, fmt::format("`{}` is", name), here, there);
  }

  void compareOperands() {
    for (const CallSummary::Operand& own : ours_.call.operands) {
      if (const CallSummary::Operand* other = theirs_.call.operand(own.name)) {
        compare(own.name, nameOf(own.type), nameOf(other->type));
      } else {
        addUnshared(own, true);
      }
    }
    for (const CallSummary::Operand& other : theirs_.call.operands) {
      if (ours_.call.operand(other.name) == nullptr) addUnshared(other, false);
    }
  }

  /// Reports an operand that only the call has, if `isOurs`, or else that only the kernel has.
  void addUnshared(const CallSummary::Operand& operand, bool isOurs) {
    const Definition& definition = *problem_.definition;
    const int index = definition.operandNamed(operand.name);
    // Callers pass the diagonal as a flag.
    if (index >= 0 && definition.operand(index).per == Per::diagonal) {
      compare(operand.name, isOurs, !isOurs);
      return;
    }
    // A setting such as `position` is a number, unless the call has the array `positionByRow`.
    const std::string setting = operand.name.substr(0, operand.name.rfind("ByRow"));
    const bool isSetting = definition.numberNamed(setting) >= 0;
    const std::string with = fmt::format("an array of {}", nameOf(operand.type));
    const std::string without = isSetting ? "a number" : "absent";
    compare(isSetting && !isOurs ? setting : operand.name, isOurs ? with : without, isOurs ? without : with);
  }

  void compareOptions() {
    const OperationSpec& spec = problem_.definition->spec;
    for (const ConstantSpec& constant : spec.constants) {
      const auto valueIn = [&](const Side& side) {
        const auto found =
            std::ranges::find(side.call.constants, constant.name, &CallSummary::Constant::name);
        return found != side.call.constants.end() ? found->value : constant.fallback;
      };
      const auto number = std::ranges::find(spec.numbers, constant.name, &NumberSpec::flag);
      if (number == spec.numbers.end()) {
        compare(constant.name, valueIn(ours_), valueIn(theirs_));
        continue;
      }
      const auto rangeIn = [&](const Side& side) {  // See `Call::take`.
        return valueIn(side) == 2
                   ? fmt::format("over {}", number->mostUsual)
                   : fmt::format("{}{}", valueIn(side) == 0 ? "" : "other than ", number->fallback);
      };
      compare(number->name, rangeIn(ours_), rangeIn(theirs_));
    }
    compare("batchInvariant", ours_.record.batchInvariant, theirs_.record.batchInvariant);
    compare("dependentLaunch", ours_.call.dependentLaunch, theirs_.call.dependentLaunch);
    const auto choicesIn = [](const Side& side) {
      Schedule choices = side.record.schedule;
      choices.fit = Fit::adaptive;
      choices.dependentLaunch = false;
      const json::Value fields = json::valueOf(choices);
      return fields.empty() ? "automatic" : json::print(fields);
    };
    compare("schedule", choicesIn(ours_), choicesIn(theirs_));
  }

  void compareSizes() {
    const auto upTo = [](bool isBound, std::int64_t size) {
      return fmt::format("{}{}", isBound ? "up to " : "", size);
    };
    const bool isAnyLength = theirs_.record.isAnyLength;
    const std::int64_t k = ours_.call.k.value_or(0);
    const std::int64_t theirK = theirs_.call.k.value_or(0);
    if (theirs_.record.isAnyK ? k > theirK : k != theirK)
      add(kArguments, "k is", k, upTo(theirs_.record.isAnyK, theirK));
    if (isAnyLength && ours_.record.schedule.fit == Fit::exact) {
      add(kArguments, "the schedule's fit is", "exact", "for any length");
    } else if (!isAnyLength && ours_.record.isAnyLength) {
      add(kArguments, "the schedule's fit is", "for any length", "for one length");
    } else if (isAnyLength ? ours_.length > theirs_.length : ours_.length != theirs_.length) {
      add(kArguments, "the length of a row is", upTo(ours_.record.isAnyLength, ours_.length),
          upTo(isAnyLength, theirs_.length));
    }
  }

  void compareStrides() {
    const bool hasSameDims = ours_.call.cols.size() == theirs_.call.cols.size() &&
                             ours_.call.inner.size() == theirs_.call.inner.size();
    const bool isAnyLength = theirs_.record.isAnyLength;
    const auto layoutIn = [&](const Side& side, const CallSummary::Operand& operand) {
      std::vector<std::string> strides;
      for (const std::int64_t stride : operand.strides)
        strides.push_back(side.record.isAnyLength && !isExactStride(stride) ? "any" : std::to_string(stride));
      std::string text = fmt::format("[{}]", fmt::join(strides, ", "));
      if (hasSameDims && (isAnyLength || sameExtents())) return text;
      CallSummary::Integers extents = side.call.inner;
      extents.insert(extents.end(), side.call.cols.begin(), side.call.cols.end());
      return fmt::format("{} over dims of n x {}", text, fmt::join(extents, " x "));
    };
    const auto takes = [&](std::int64_t ours, std::int64_t theirs) {
      return ours == theirs || (isAnyLength && !isExactStride(theirs));
    };
    for (const CallSummary::Operand& own : ours_.call.operands) {
      const CallSummary::Operand* other = theirs_.call.operand(own.name);
      if (other == nullptr) continue;
      const int index = problem_.definition->operandNamed(own.name);
      const int first = (theirs_.record.launchStrides & problem_.launchStrides() & only(index)) != 0 ? 1 : 0;
      if (!std::ranges::equal(std::span(own.strides).subspan(first), std::span(other->strides).subspan(first),
                              takes) ||
          (!isAnyLength && !sameExtents()))
        add(kStrides, fmt::format("`{}` has the strides", own.name), layoutIn(ours_, own),
            layoutIn(theirs_, *other));
    }
  }

  bool sameExtents() const {
    return ours_.call.cols == theirs_.call.cols && ours_.call.inner == theirs_.call.inner;
  }

  /// Only the operands that move in vectors need any alignment.
  void compareAddresses() {
    if (theirs_.record.isAnyLength) return;
    for (const int index : Members(problem_.tiled())) {
      const std::string& name = problem_.definition->operand(index).name;
      const CallSummary::Operand* other = theirs_.call.operand(name);
      if (other == nullptr || std::cmp_equal(other->misalignment, problem_.misalignments[index])) continue;
      add(kAddresses, fmt::format("the alignment of `{}`, in bytes past a multiple of 16, is", name),
          problem_.misalignments[index] * sizeOf(problem_.type(index)),
          other->misalignment * sizeOf(other->type));
    }
  }

  const Problem& problem_;
  const Side& ours_;
  const Side& theirs_;
  std::array<std::vector<std::string>, kKinds> found_;
};

}  // namespace

KernelRecord KernelRecord::of(const Problem& problem, const Schedule& schedule) {
  return {.call = CallSummary::of(problem, schedule).text(),
          .launchStrides = problem.launchStrides(),
          .batchInvariant = problem.batchInvariant,
          .isAnyLength = problem.isAnyLength,
          .isAnyK = problem.isAnyK,
          .schedule = schedule,
          .body = hashOf(problem.definition->spec.code).substr(0, 8)};
}

std::string diffWithNearest(const Problem& problem, const Schedule& schedule,
                            std::span<const KernelRecord* const> kernels) {
  const KernelRecord record = KernelRecord::of(problem, schedule);
  const CallDiff::Side ours{record};
  std::optional<decltype(std::declval<CallDiff>().distance())> least;
  std::string differences;
  for (const KernelRecord* kernel : kernels) {
    if (!kernel->call.starts_with(problem.name() + ' ')) continue;
    const CallDiff::Side theirs{*kernel};
    const CallDiff diff(problem, ours, theirs);
    if (auto distance = diff.distance(); !least || distance < *least) {
      least = std::move(distance);
      differences = diff.text();
    }
  }
  return differences.empty() ? "" : "Compared with the nearest kernel that it has, " + differences;
}

}  // namespace xorlane
