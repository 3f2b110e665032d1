#include "codegen/schedule/product/product_layouts.h"

#include "codegen/schedule/tiling.h"
#include "layout/fail.h"
#include "xorlane/encodings.h"

namespace xorlane {
namespace {

constexpr int kMmaRows = 16;
/// In the plain loop, these lanes take neighbouring keys, whose 16-byte pieces then fill all of the banks.
constexpr int kKeyLanes = 8;
constexpr int kPiecesInChunk = kChunkBytes / kVectorBytes;

NvidiaMma encodingOf(ProductInstruction instruction, std::uint64_t warps) {
  if (instruction == ProductInstruction::wgmma) return {3, {warps, 1}, {kMmaRows, kPassKeys, 16}};
  return {2, {warps, 1}};
}

/// Maps an offset in a buffer of `rows` chunks to (dim0, dim1), which are the row and the element of `bits`.
LinearLayout bufferLayout(std::uint64_t rows, int bits) {
  const std::uint64_t elements = 8 * kChunkBytes / bits;
  return toLinearLayout(NvmmaShared{kChunkBytes, bits}, {rows, elements}).squeezeIn("block");
}

/// Derives the addresses with which ldmatrix.x4 loads an operand of mma.sync. The operands of all types have
/// the same layout in bytes, so this works with 16-bit elements.
///
/// ldmatrix fits because 2 registers and then 4 lanes hold one run of 16 bytes. Dividing that run out leaves
/// a map from the other registers, 8 lanes and the warps to the runs. A lane gives the address for the 8
/// lanes' position in its low bits, and for two of the registers' bits in its high ones.
LinearLayout matrixAddresses(int operand, std::uint64_t warps, std::uint64_t rows) {
  constexpr std::uint64_t kElements = kChunkBytes / 2;
  const DotOperand encoding{operand, encodingOf(ProductInstruction::mma, warps), 2};
  LinearLayout held =
      toLinearLayout(encoding, operand == 0 ? Shape{rows, kElements} : Shape{kElements, rows});
  if (operand == 1)  // The right operand is depth x keys, and its buffer is keys x depth.
    held = held.renameOutDim("dim0", "depth").renameOutDim("dim1", "dim0").renameOutDim("depth", "dim1");
  const std::optional<LinearLayout> quotient =
      divideLeft(held.invertAndCompose(bufferLayout(rows, 16)),
                 identity1D(2, "register", "offset") * identity1D(4, "lane", "offset"));
  if (!quotient) fail<std::logic_error>("ldmatrix cannot load operand {} from its buffer", operand);
  const LinearLayout& runs = *quotient;
  const std::span registers = runs.flatBases("register");
  std::vector<LinearLayout::Basis> ofNumber;
  std::vector<LinearLayout::Basis> ofThread;
  for (const Word run : registers.subspan(2)) ofNumber.push_back({run * kVectorBytes});
  for (const std::span part : {runs.flatBases("lane"), registers.first(2), runs.flatBases("warp")}) {
    for (const Word run : part) ofThread.push_back({run * kVectorBytes});
  }
  return {{{"number", ofNumber}, {"thread", ofThread}}, {{"offset", rows * kChunkBytes}}};
}

}  // namespace

int warpRowsOf(ProductInstruction instruction, std::int64_t rows, const Target& target) {
  if (instruction != ProductInstruction::fma) return kMmaRows;
  // Four rows for each thread reuse each key that it loads, but would only multiply padding in a small call.
  const int rowLanes = target.warpSize / kKeyLanes;
  return rowLanes * pow2Between(ceilDiv(rows, 4 * rowLanes), 1, 4);
}

LinearLayout accumulatorLayout(ProductInstruction instruction, int warps, int warpRows,
                               const Target& target) {
  const auto rows = static_cast<std::uint64_t>(warps) * warpRows;
  const auto rowLanes = static_cast<std::uint64_t>(target.warpSize / kKeyLanes);
  const LinearLayout layout =
      instruction != ProductInstruction::fma
          ? toLinearLayout(encodingOf(instruction, warps), {rows, kPassKeys})
                .renameOutDim("dim0", "row")
                .renameOutDim("dim1", "col")
          : identity1D(kKeyLanes, "lane", "col") * identity1D(kPassKeys / kKeyLanes, "register", "col") *
                identity1D(rowLanes, "lane", "row") * identity1D(warpRows / rowLanes, "register", "row") *
                identity1D(warps, "warp", "row") * identity1D(1, "block", "row");
  return layout.transposeIns({"register", "lane", "warp", "block"});
}

ProductDesign withLayouts(ProductInstruction instruction, const LinearLayout& accumulators, const Tile& tile,
                          const Target& target) {
  ProductDesign design{
      .instruction = instruction,
      .accumulator = tile.layout.invertAndCompose(accumulators).sublayout({"register"}, {"register"}),
      .swizzle = bufferLayout(std::max(tile.rows(), kPassKeys), 8).invert().transposeIns({"dim1", "dim0"}),
      .pieceTile = teamsOf(mostUsefulThreads(target), kPiecesInChunk, target)};
  if (instruction == ProductInstruction::mma) {
    const int warps = tile.threads() / target.warpSize;
    design.queryMatrices = matrixAddresses(0, warps, tile.rows());
    design.keyMatrices = matrixAddresses(1, warps, kPassKeys);
  }
  return design;
}

}  // namespace xorlane
