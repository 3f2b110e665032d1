// `DeviceHeader::addConvert`. The layout algebra plans the conversion, and this file prints the plan as Maps
// for device/block/convert.cuh.
#include "codegen/header/function.h"
#include "layout/algebra/span.h"
#include "layout/analysis/distributed.h"
#include "xorlane/conversion.h"

namespace xorlane {
namespace {

void useShuffles(HeaderFunction& function, const Shuffles& shuffles) {
  const LinearLayout& receive = shuffles.receive;
  const int roundBits = receive.getInDimSizeLog2("round");
  const int laneBits = receive.getInDimSizeLog2("lane");

  // The device code names a shuffle's sender by its xor with the receiver's lane.
  Vectors partners = toVectors(receive.sublayout(receive.getInDimNames(), {"lane"}).flatBases());
  for (int i = 0; i < laneBits; ++i) partners[roundBits + i] ^= bit(i);

  // Each register takes the round that fills its slot. That slot also depends on the thread.
  const LinearLayout roundOfSlot = receive.sublayout({"round"}, {"slot"}).invert();
  const LinearLayout slots =
      shuffles.gather.concatIns(receive.sublayout({"lane", "warp", "block"}, {"slot"}));

  function.spec.map("Offer", shuffles.send);
  function.spec.map("Partner", LinearLayout::fromFlatBases(receive.ins(), {{"index", laneBits}}, partners));
  function.spec.map("Take", slots.compose(roundOfSlot));
  function.spec.constant("int", "kRounds", 1 << roundBits);
  function.spec.constant("int", "kPacked", shuffles.packed);
  function.body = fmt::format("xl::convertByShuffles<{}>(from, to)", function.specName());
}

/// Adds the struct Write or Read. The writer's Order maps its vectors to the caller's registers, and the
/// reader's Order is the inverse.
void addSide(SpecPrinter& spec, Direction direction, const LinearLayout& offsets, int elementBits,
             int mostElements) {
  const std::string name = direction == Direction::write ? "Write" : "Read";
  const Vectorisation vectors = largestVectorisation(offsets, elementBits);
  const LinearLayout ordered = offsets.permuteBases("register", vectors.registerOrder);
  const std::uint64_t registers = offsets.getInDimSize("register");
  const LinearLayout order =
      identity1D(registers, "register", "register").permuteBases("register", vectors.registerOrder);

  const LinearLayout::DimValues copies = ordered.getFreeVariableMasks();
  SpecPrinter side;
  side.map("Order", direction == Direction::write ? order : order.invert());
  side.map("Offset", ordered);
  side.constant("int", "kVector", std::min(vectors.elements, mostElements));
  side.constant("int", "kCopyRegisters", copies[0].second);
  side.constant("int", "kCopyThreads",
                copies[1].second | copies[2].second << ordered.getInDimSizeLog2("lane"));
  spec.nested(name, side);
}

void useMemory(HeaderFunction& function, const LayoutPair& pair, const Swizzle& swizzle, DType dtype) {
  const LinearLayout memory = swizzle.memory.flattenIns();
  SpecPrinter& spec = function.spec;
  spec.alias("Element", nameOf(dtype));
  spec.constant("int", "kElements", memory.getTotalInDimSize());
  spec.constant("bool", "kInWarp", pair.source.getInDimSize("warp") == 1);
  addSide(spec, Direction::write, pair.source.compose(memory.invert()), 8 * sizeOf(dtype),
          swizzle.write.elements);
  addSide(spec, Direction::read, pair.destination.compose(memory.invert()), 8 * sizeOf(dtype),
          swizzle.read.elements);
  const std::string worker = fmt::format("xl::ConvertByMemory<{}>", function.specName());
  function.scratch = worker + "::Scratch";
  function.scratchBytes = static_cast<std::int64_t>(memory.getTotalInDimSize()) * sizeOf(dtype);
  function.body = worker + "::run(from, to, scratch)";
  function.comment = fmt::format(
      "Converts through shared memory, where each warp takes {} wavefronts to write and {} to read.",
      swizzle.write.wavefronts, swizzle.read.wavefronts);
}

Swizzle swizzleOf(const LayoutPair& pair, const LinearLayout& memory, int elementBits, const Target& target) {
  if (!memory.isInvertible() || !pair.source.isSurjective() || memory.ins().empty() ||
      !std::ranges::is_permutation(memory.outs(), pair.source.outs())) {
    fail("addConvert: `memory` and the source must each cover all of {}, the first exactly once",
         describe(pair.source.outs()));
  }
  const auto conflicts = [&](const LinearLayout& side, Direction direction) {
    return bankConflicts(side.compose(memory.flattenIns().invert()), elementBits, target, direction);
  };
  return {memory, conflicts(pair.source, Direction::write), conflicts(pair.destination, Direction::read)};
}

}  // namespace

void DeviceHeader::addConvert(const std::string& name, const LinearLayout& from, const LinearLayout& to,
                              DType dtype, const ConvertOptions& options) {
  HeaderFunction function(name, "convert.cuh");
  const LayoutPair pair(checkedForBlock(from, target_, name), checkedForBlock(to, target_, name), name);
  const int elementBits = 8 * sizeOf(dtype);
  const Conversion plan = options.memory
                              ? Conversion{.swizzle = swizzleOf(pair, *options.memory, elementBits, target_)}
                              : cheapestConversion(pair.source, pair.destination, elementBits, target_);
  function.scratch = "xl::NoScratch";
  if (plan.swizzle) {
    useMemory(function, pair, *plan.swizzle, dtype);
  } else if (plan.shuffles) {
    function.comment = "Converts by shuffles.";
    useShuffles(function, *plan.shuffles);
  } else {
    function.comment = "Converts by renaming registers.";
    function.spec.map("Holder", plan.holders.sublayout(plan.holders.getInDimNames(), {"register"}));
    function.body = fmt::format("xl::pick<{}::Holder>(from, to)", function.specName());
  }
  function.comment += fmt::format("\nFrom:{}\nTo:{}", pair.source.toString(), pair.destination.toString());
  function.runsOn(pair.source, plan.swizzle.has_value());
  const std::string source = function.array(dtype, "from", pair.source, Use::read);
  function.signature = fmt::format("XL_FN void {0}({1}, {2}, {0}Scratch& scratch)", name, source,
                                   function.array(dtype, "to", pair.destination, Use::written));
  add(function);
}

}  // namespace xorlane
