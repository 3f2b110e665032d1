// Estimates the cost of each op of a dump.
#include "xorlane/lint.h"

#include <fmt/ranges.h>

#include <cmath>

#include "layout/analysis/banks.h"
#include "layout/fail.h"
#include "layout/lint/global_memory.h"
#include "layout/lint/suggestions.h"
#include "layout/lint/targets.h"

namespace xorlane {
namespace {

/// The op's types whose layouts have the in dim: "lane" for registers, "offset" for shared memory, and "col"
/// for tensor memory.
std::vector<const TensorType*> typesWith(const DumpOp& op, DimName in) {
  std::vector<const TensorType*> found;
  for (const auto& type : op.types.withLayouts) {
    if (type->read.layout.hasInDim(in)) found.push_back(type.get());
  }
  return found;
}

const TensorType& sharedMemoryOf(const DumpOp& op) {
  const std::vector<const TensorType*> memories = typesWith(op, "offset");
  if (memories.empty()) fail("its memory's type has no encoding of shared memory");
  return *memories[0];
}

/// Booleans and 4-bit numbers take a byte each in a Triton tensor.
int storedBits(std::optional<int> bits) { return std::max(bits.value_or(0), 8); }

/// The log2 of how many different elements a thread holds.
int heldBits(const LinearLayout& layout) { return Subspace(basesOf(layout, "register")).dimension(); }

void costGlobal(Finding& finding, bool isByElement = false) {
  const int bits = finding.elementBits;
  const LinearLayout offsets = offsetsInGlobalMemory(finding.layouts[0], bits);
  const Coalescing& access = finding.global.emplace(coalescing(offsets, bits, isByElement ? bits : 0));
  finding.cost += std::ldexp(access.lines, heldBits(offsets) - ceilLog2(access.elements));
}

void costShared(Finding& finding, const TensorType& memory, Direction direction) {
  const LinearLayout offsets = finding.layouts[0].invertAndCompose(memory.read.layout);
  const int bits = finding.elementBits;
  const Target& target = finding.target;
  finding.direction = direction;
  finding.isPadded = !memory.read.steps.empty();
  SharedAccess& access = finding.shared.emplace(Instruction::plain, offsets);
  if (finding.isPadded) {
    access.conflicts = paddedBankConflicts(offsets, memory.read.steps, bits, target, direction);
  } else if (finding.global) {  // A copy bypasses the registers, and so cannot use ldmatrix or stmatrix.
    access.conflicts = bankConflicts(offsets, bits, target, direction);
  } else {
    access = cheapestAccess(offsets, bits, target, direction);
  }
  finding.cost += static_cast<double>(access.conflicts.wavefronts);
  if (!finding.isPadded && target.vendor == Vendor::nvidia)
    finding.tma = tmaSwizzle(memory.read.layout, bits);
}

void costConversion(Finding& finding, const DumpOp& op) {
  const std::vector<const TensorType*> sides = typesWith(op, "lane");
  if (sides.size() < 2) fail("it needs the layouts of its source and its destination");
  finding.layouts.push_back(sides[1]->read.layout);
  finding.conversion =
      cheapestConversion(finding.layouts[0], finding.layouts[1], finding.elementBits, finding.target);
  finding.cost = finding.conversion->cost;
}

/// Tensor memory has no banks. Each lane moves one 32-bit register at a time, which costs one cycle.
void costTensorMemory(Finding& finding, const DumpOp& op) {
  if (typesWith(op, "col").empty()) fail("its memory's type has no encoding of tensor memory");
  finding.unit = Unit::tensorMemory;
  finding.direction = op.movement == Movement::tensorMemoryLoad ? Direction::read : Direction::write;
  finding.cost = std::ceil(std::ldexp(finding.elementBits, heldBits(finding.layouts[0])) / 32);
}

/// Throws, so that the op is listed as unread, if it touches memory in a way that has no model.
void requireModel(const DumpOp& op) {
  const bool namesMemory = op.types.hasAddress || typesWith(op, "lane").size() < op.types.withLayouts.size();
  if (op.movement == Movement::unknown && !namesMemory) return;
  if (op.types.areMissing) fail("the text ends before its types");
  if (op.movement == Movement::indexed)
    fail("its addresses depend on a tensor's values, which a dump does not have");
  if (op.movement == Movement::unlowered)
    fail("a later pass decides how it accesses memory; give the final .ttgir to have it costed");
  if (op.movement == Movement::unknown || op.movement == Movement::unknownAccess)
    fail("it may access memory, and xorlane has no cost for this op");
}

class Linter {
 public:
  Linter(const Dump& dump, std::optional<Target> target) : dump_(dump), target_(std::move(target)) {}

  /// Adds the op's finding, if it moves data. Throws ArgumentError if it does and cannot be costed.
  void add(const DumpOp& op) {
    requireModel(op);
    if (op.movement == Movement::unknown) return;
    if (op.movement == Movement::byTma || op.movement == Movement::byTensorCores) {
      addWithoutThreads(op);
    } else if (const std::vector<const TensorType*> tensors = typesWith(op, "lane"); !tensors.empty()) {
      addByThreads(op, *tensors[0]);
    } else if (!op.name.ends_with("_alloc") || op.types.hasPlainTensor) {
      fail("its tensor has no layout over threads");
    }
  }

  std::vector<Finding> finish() {
    advisor_.suggest(findings_);
    return std::move(findings_);
  }

 private:
  Finding start(const DumpOp& op, const TensorType& type, int lanes) const {
    const DumpModule& module = dump_.modules[op.module];
    const std::optional<Target> target = target_ ? target_ : targetOf(module, lanes);
    if (!target)
      fail("its module's target \"{}\" is not cuda:<number> or hip:gfx<number>; name a target to cost it on",
           module.target);
    return {.line = op.line,
            .op = op.name,
            .source = op.source,
            .target = *target,
            .shape = fmt::format("{}", fmt::join(type.shape, "x")),
            .elementBits = storedBits(type.read.elementBits),
            .layouts = {type.read.layout}};
  }

  void addByThreads(const DumpOp& op, const TensorType& tensor) {
    const Word lanes = tensor.read.layout.getInDimSize("lane");
    Finding finding = start(op, tensor, lanes == 64 ? 64 : 32);
    if (std::cmp_not_equal(lanes, finding.target.warpSize))
      fail("its layout has {} lanes, and {} has {}", lanes, finding.target.name, finding.target.warpSize);
    const TensorType* memory = nullptr;
    bool reads = op.movement == Movement::sharedLoad || op.movement == Movement::sharedToGlobal;
    switch (op.movement) {
      case Movement::global:
      case Movement::globalByElement:
        if (op.types.pointeeBits) finding.elementBits = storedBits(op.types.pointeeBits);
        costGlobal(finding, op.movement == Movement::globalByElement);
        break;
      case Movement::globalToShared:
      case Movement::sharedToGlobal:
        memory = &sharedMemoryOf(op);
        finding.elementBits = storedBits(memory->read.elementBits);
        costGlobal(finding);
        break;
      case Movement::tensorMemoryLoad:
      case Movement::tensorMemoryStore: costTensorMemory(finding, op); break;
      case Movement::conversion:
        if (typesWith(op, "offset").empty()) {
          costConversion(finding, op);
          break;
        }
        // Versions of Triton without local_load convert to and from shared memory.
        reads = op.types.withLayouts[0].get() != &tensor;
        [[fallthrough]];
      default: memory = &sharedMemoryOf(op);
    }
    if (memory != nullptr) costShared(finding, *memory, reads ? Direction::read : Direction::write);
    findings_.push_back(std::move(finding));
    if (memory != nullptr) advisor_.addUse(findings_, *memory, op.module);
  }

  /// TMA and the tensor cores take a descriptor of the memory, so the warp computes no addresses. The finding
  /// describes the op's largest shared memory, because its barriers are in shared memory too.
  void addWithoutThreads(const DumpOp& op) {
    std::vector<const TensorType*> memories = typesWith(op, "offset");
    if (memories.empty()) memories = typesWith(op, "col");
    if (memories.empty()) return;  // The op is a matrix product whose operands are all in registers.
    const TensorType* largest = std::ranges::max(
        memories, {}, [](const TensorType* type) { return type->read.layout.getTotalOutDimSizeLog2(); });
    findings_.push_back(start(op, *largest, dump_.modules[op.module].warpSize));
    findings_.back().unit = op.movement == Movement::byTma ? Unit::tma : Unit::tensorCores;
  }

  const Dump& dump_;
  std::optional<Target> target_;
  std::vector<Finding> findings_;
  SwizzleAdvisor advisor_;
};

/// The target to report for a dump with no finding: that of the first module which indicates one.
Target firstTarget(const Dump& dump) {
  for (const DumpModule& module : dump.modules) {
    if (module.target.empty() && module.warpSize == 32 && !module.usesAmd) continue;
    if (const std::optional<Target> target = targetOf(module, module.warpSize)) return *target;
  }
  return Target::parse("sm_90");
}

}  // namespace

Lint lint(std::string_view dump, const std::optional<Target>& target) {
  if (dump.size() > kMaxDumpBytes) fail("a dump has at most {} bytes, not {}", kMaxDumpBytes, dump.size());
  Dump read = readDump(dump);
  Linter linter(read, target);
  for (const DumpOp& op : read.ops) {
    try {
      linter.add(op);
    } catch (const ArgumentError& error) {
      read.unread.push_back({op.line, fmt::format("line {}: {}: {}", op.line, op.name, error.what())});
    }
  }
  Lint result{.findings = linter.finish(), .layouts = std::move(read.layouts)};
  result.target = target ? *target : result.findings.empty() ? firstTarget(read) : result.findings[0].target;
  std::ranges::sort(result.findings, {},
                    [](const Finding& each) { return std::pair(-each.cost, each.line); });
  std::ranges::sort(read.unread, {}, &Unread::line);
  for (Unread& each : read.unread) result.unread.push_back(std::move(each.reason));
  return result;
}

}  // namespace xorlane
