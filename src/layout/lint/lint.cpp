#include "xorlane/lint.h"

#include <fmt/ranges.h>

#include "layout/analysis/banks.h"
#include "layout/encodings/tile_builder.h"
#include "layout/lint/dump.h"

namespace xorlane {
namespace {

/// A search takes milliseconds, so only so many memories get one.
constexpr int kMostSearches = 64;
constexpr std::size_t kMostUses = 8;
/// Between a tile's rows in global memory, as their distance is not known: no two share a line.
constexpr int kGapBits = 8;

const TensorType* typeWith(const DumpOp& op, DimName in, bool isLast = false) {
  const TensorType* found = nullptr;
  for (const auto& type : op.types) {
    if (type->read.layout.hasInDim(in) && (found == nullptr || isLast)) found = type.get();
  }
  return found;
}

/// Booleans and 4-bit numbers take a byte each in a Triton tensor.
int bitsOf(const TensorType& type) { return std::max(type.read.elementBits.value_or(0), 8); }

LinearLayout inGlobalMemory(const TensorType& type) {
  const LinearLayout& layout = type.read.layout;
  std::vector<DimName> order = layout.getOutDimNames();
  std::ranges::rotate(order, order.begin() + type.fastestDim);
  const LinearLayout packed = layout.transposeOuts(order);
  const int rowBits = packed.outs()[0].bits;
  Vectors offsets;
  for (const Word basis : packed.flatBases())
    offsets.push_back((basis & lowMask(rowBits)) | shiftUp(basis & ~lowMask(rowBits), kGapBits));
  return LinearLayout::fromFlatBases(packed.ins(), {{"offset", packed.getTotalOutDimSizeLog2() + kGapBits}},
                                     offsets);
}

class Linter {
 public:
  explicit Linter(Lint& result) : result_(result) {}

  void add(const DumpOp& op) {
    const TensorType* threads = typeWith(op, "lane");
    const TensorType* memory = typeWith(op, "offset");
    if (threads == nullptr || threads->shape.empty()) return;  // An allocation, or a scalar's access.
    if (const Word lanes = threads->read.layout.getInDimSize("lane");
        std::cmp_not_equal(lanes, result_.target.warpSize))
      fail("its layout has {} lanes, and {} has {}", lanes, result_.target.name, result_.target.warpSize);
    Finding finding{.line = op.line,
                    .op = op.name,
                    .source = op.source,
                    .shape = fmt::format("{}", fmt::join(threads->shape, "x")),
                    .elementBits = bitsOf(memory != nullptr ? *memory : *threads),
                    .layouts = {threads->read.layout}};
    if (op.movement == Movement::global || op.movement == Movement::globalToShared)
      addGlobal(finding, *threads);
    if (memory != nullptr) {
      // Before local_load, a conversion went to and from shared memory too.
      const bool reads = op.movement == Movement::sharedLoad ||
                         (op.movement == Movement::conversion && op.types[0].get() == memory);
      finding.direction = reads ? Direction::read : Direction::write;
      addShared(finding, *memory, op.movement != Movement::globalToShared);
    } else if (op.movement == Movement::conversion) {
      if (op.types.size() < 2) fail("it needs the types of its source and its destination");
      finding.layouts.push_back(typeWith(op, "lane", true)->read.layout);
      finding.conversion =
          cheapestConversion(finding.layouts[0], finding.layouts[1], finding.elementBits, result_.target);
      finding.cost = finding.conversion->cost;
    } else if (!finding.global) {
      fail("its memory's type has no encoding");
    }
    result_.findings.push_back(std::move(finding));
  }

  /// Memories with one layout count as one, since a dump's text does not say which is which.
  void suggest() {
    int searches = 0;
    for (const Memory& memory : memories_) {
      const auto conflicts = [&](std::size_t index) {
        return result_.findings[index].shared.value_or(SharedAccess()).conflicts.ways > 1;
      };
      if (memory.uses.empty() || memory.uses.size() > kMostUses ||
          std::ranges::none_of(memory.findings, conflicts))
        continue;
      if (++searches > kMostSearches) return;
      const Suggestion best = suggestSwizzle(memory.uses, memory.order, memory.elementBits, result_.target);
      for (const std::size_t index : memory.findings) {
        if (conflicts(index) && best.wavefronts < memory.wavefronts)
          result_.findings[index].suggestion = best;
      }
    }
  }

 private:
  struct Memory {
    DimOrder order;
    int elementBits;
    std::vector<SharedUse> uses;
    std::uint64_t wavefronts = 0;  ///< Of those.
    std::vector<std::size_t> findings;
  };

  static void addGlobal(Finding& finding, const TensorType& type) {
    const LinearLayout offsets = inGlobalMemory(type);
    const Coalescing& wide = finding.global.emplace(coalescing(offsets, finding.elementBits));
    finding.cost +=
        std::ldexp(wide.lines, Subspace(basesOf(offsets, "register")).dimension() - ceilLog2(wide.elements));
  }

  void addShared(Finding& finding, const TensorType& type, bool mayUseMatrices) {
    const LinearLayout& layout = finding.layouts[0];
    const LinearLayout& memory = type.read.layout;
    const LinearLayout offsets = layout.invertAndCompose(memory);
    const int bits = finding.elementBits;
    finding.isPadded = !type.read.steps.empty();
    SharedAccess& access = finding.shared.emplace(Instruction::plain, offsets);
    if (finding.isPadded) {
      access.conflicts =
          paddedBankConflicts(offsets, type.read.steps, bits, result_.target, finding.direction);
    } else if (mayUseMatrices) {
      access = cheapestAccess(offsets, bits, result_.target, finding.direction);
    } else {
      access.conflicts = bankConflicts(offsets, bits, result_.target, finding.direction);
    }
    finding.cost += static_cast<double>(access.conflicts.wavefronts);
    if (!finding.isPadded && result_.target.vendor == Vendor::nvidia) finding.tma = tmaSwizzle(memory, bits);

    const bool isWholeInOneBlock = layout.outs() == memory.outs() && layout.getInDimSize("block") == 1;
    if (type.shape.size() < 2 || !isWholeInOneBlock) return;
    const auto [place, isNew] =
        places_.emplace(fmt::format("{} {} {}", toText(memory), type.read.steps, bits), memories_.size());
    if (isNew) memories_.push_back({orderAlong(memory, "offset"), bits});
    Memory& known = memories_[place->second];
    known.findings.push_back(result_.findings.size());
    const auto isSame = [&](const SharedUse& use) {
      return use.layout == layout && use.direction == finding.direction;
    };
    if (known.uses.size() > kMostUses || std::ranges::any_of(known.uses, isSame)) return;
    known.uses.push_back({layout, finding.direction});
    known.wavefronts += access.conflicts.wavefronts;
  }

  Lint& result_;
  std::vector<Memory> memories_;
  std::map<std::string, std::size_t> places_;
};

}  // namespace

Lint lint(std::string_view dump, const std::optional<Target>& target) {
  if (dump.size() > kMaxDumpBytes) fail("a dump has at most {} bytes, not {}", kMaxDumpBytes, dump.size());
  Dump read = readDump(dump);
  if (read.layouts.empty() && read.unread.empty())
    fail("no line of the text has a tensor with a layout; give Triton's .ttgir, and not its .ttir or .ptx");
  Lint result{target ? *target : Target::parse(read.target.value_or("sm_90")),
              {},
              std::move(read.layouts),
              std::move(read.unread)};
  Linter linter(result);
  for (const DumpOp& op : read.ops) {
    try {
      linter.add(op);
    } catch (const ArgumentError& error) {
      result.unread.push_back(fmt::format("line {}: {}: {}", op.line, op.name, error.what()));
    }
  }
  linter.suggest();
  std::ranges::sort(result.findings, {},
                    [](const Finding& each) { return std::pair(-each.cost, each.line); });
  return result;
}

}  // namespace xorlane
