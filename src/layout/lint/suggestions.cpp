#include "layout/lint/suggestions.h"

#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

/// A search takes milliseconds, so only this many memories get one.
constexpr int kMostSearches = 64;
constexpr std::size_t kMostUses = 8;

BankConflicts conflictsOf(const Finding& finding) {
  return finding.shared ? finding.shared->conflicts : BankConflicts();
}

}  // namespace

void SwizzleAdvisor::addUse(const std::vector<Finding>& findings, const TensorType& memory,
                            std::size_t module) {
  const Finding& finding = findings.back();
  const LinearLayout& threads = finding.layouts[0];
  const LinearLayout& layout = memory.read.layout;
  // A suggestion lays out one whole buffer of one block.
  if (memory.shape.size() < 2 || threads.outs() != layout.outs() || threads.getInDimSize("block") > 1 ||
      layout.hasInDim("partition"))
    return;
  const auto [index, isNew] =
      indices_.emplace(fmt::format("{} {} {} {} {}", module, finding.target.name, toText(layout),
                                   memory.read.steps, finding.elementBits),
                       memories_.size());
  if (isNew) memories_.push_back({orderAlong(layout, "offset")});
  Memory& known = memories_[index->second];
  known.findings.push_back(findings.size() - 1);
  const auto isSame = [&](const SharedUse& use) {
    return use.layout == threads && use.direction == finding.direction;
  };
  if (known.uses.size() > kMostUses || std::ranges::any_of(known.uses, isSame)) return;
  known.uses.push_back({threads, finding.direction});
  known.wavefronts += conflictsOf(finding).wavefronts;
}

void SwizzleAdvisor::suggest(std::vector<Finding>& findings) const {
  const auto hasConflicts = [&](std::size_t index) { return conflictsOf(findings[index]).ways > 1; };
  int searches = 0;
  for (const Memory& memory : memories_) {
    if (memory.uses.size() > kMostUses || std::ranges::none_of(memory.findings, hasConflicts)) continue;
    if (++searches > kMostSearches) return;
    const Finding& first = findings[memory.findings[0]];
    const Suggestion best = suggestSwizzle(memory.uses, memory.order, first.elementBits, first.target);
    for (const std::size_t index : memory.findings) {
      if (hasConflicts(index) && best.wavefronts < memory.wavefronts) findings[index].suggestion = best;
    }
  }
}

}  // namespace xorlane
