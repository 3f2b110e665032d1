// The functions of a DeviceHeader that work on one layout, which are all but `addConvert`.
#include "codegen/header/function.h"
#include "codegen/schedule/select/selection_sizes.h"
#include "layout/algebra/dims.h"
#include "layout/fail.h"
#include "xorlane/conversion.h"
#include "xorlane/subspace.h"

namespace xorlane {
namespace {

/// Beyond this k, one row's winners are sorted by bins and not by counting.
constexpr int kLongList = 64;

/// Names the layout's output dims "row" and "col". An encoding's last dim is the column, and the dim before
/// it is the row.
LinearLayout withRowAndCol(LinearLayout layout, const std::string& function) {
  if (layout.outs().size() > 2)
    fail("{}: a tile has one or two dims, not {}", function, describe(layout.outs()));
  if (layout.hasOutDim("col") || layout.hasOutDim("row")) return layout;
  if (layout.hasOutDim("dim1")) layout = layout.renameOutDim("dim1", "col");
  if (layout.hasOutDim("dim0")) layout = layout.renameOutDim("dim0", layout.hasOutDim("col") ? "row" : "col");
  return layout;
}

/// A HeaderFunction with the caller's layout, its Tile, and the Maps between their registers.
struct OnTile : HeaderFunction {
  OnTile(const std::string& functionName, std::string_view deviceHeader, const LinearLayout& given,
         const Target& target)
      : HeaderFunction(functionName, deviceHeader),
        layout(withRowAndCol(checkedForBlock(given, target, name), name) *
               LinearLayout({}, {{"col", 1}, {"row", 1}})),
        tile(layout, target.warpSize) {
    const auto renaming = [&](const LinearLayout& from, const LinearLayout& to) {
      return cheapestConversion(from, to, 32, target).holders.sublayout(to.getInDimNames(), {"register"});
    };
    spec.tile("Tile", tile);
    spec.map("ToSlots", renaming(layout, tile.layout));
    spec.map("FromSlots", renaming(tile.layout, layout));
  }

  void describe(std::string_view what) {
    comment = fmt::format("{}, for {} x {} elements on {} threads:{}", what, tile.rows(), tile.cols(),
                          tile.threads(), layout.toString());
  }
  std::string registers(DType type, std::string_view parameter, Use use) {
    return array(type, parameter, layout, use);
  }
  /// Adds the checks of the block's size and of `cols`, for a function that works along whole rows.
  void checkLaunch() {
    runsOn(layout, tile.warpSteps > 0);
    prologue += fmt::format("  xl::requireCols(cols, {});\n", tile.cols());
  }

  LinearLayout layout;
  Tile tile;
};

OnTile accessOf(const std::string& name, const LinearLayout& layout, DType dtype, const Target& target) {
  OnTile function(name, "block_access.cuh", layout, target);
  function.runsOn(function.layout, false);
  function.spec.alias("Element", nameOf(dtype));
  function.spec.constant("int", "kVector",
                         function.tile.vectorWidth(Along::cols, kVectorBytes / sizeOf(dtype)));
  return function;
}

/// Sets up a function that runs a verb. `worker` is its class in device/block/block_rows.cuh.
void useRowLanguage(OnTile& function, std::string_view what, DType dtype, bool needsFloats,
                    const std::string& worker) {
  if (!isFloat(dtype) && needsFloats)
    fail("{}: {} needs a float type, not {}", function.name, what, nameOf(dtype));
  function.spec.alias("Element", nameOf(dtype));
  function.spec.alias("Real", dtype == DType::f64 ? "f64" : "f32");
  function.spec.alias("Integer", sizeOf(dtype) == 8 ? "u64" : "u32");
  function.afterSpec += fmt::format("using Rows = row::{};\n\n", worker);
  function.scratch = function.scope() + "::Rows::Scratch";
  function.scratchBytes = reduceScratchBytes(function.tile, 4);
  function.describe(fmt::format("{} of each row", what));
  function.checkLaunch();
}

/// One Reduction as C++ text: a reducer of `x` and `col`, and the value to take from its result `r`.
struct Verb {
  std::string_view name;
  std::string_view reducer;
  int stateSize = 1;  ///< The numbers in the reducer's State.
  bool needsFloats = false;
  std::string_view value = "r";
};
/// The entries are in the order of the enum Reduction.
constexpr std::array<Verb, 10> kVerbs{{{"sum", "row::sumOf(x)"},
                                       {"product", "row::productOf(x)"},
                                       {"sumOfSquares", "row::dotOf(x, x)"},
                                       {"mean", "row::meanOf(x)", 1, true},
                                       {"variance", "row::momentsOf(x)", 4, true, "r.variance()"},
                                       {"logSumExp", "row::exponentialsOf(x)", 2, true, "r.logSumExp()"},
                                       {"max", "row::maxOf(x)"},
                                       {"min", "row::minOf(x)"},
                                       {"argmax", "row::argmaxOf(x)", 2},
                                       {"argmin", "row::argminOf(x)", 2}}};

OnTile reductionOf(OnTile function, const Verb& verb, DType dtype, DType result,
                   const BlockReduceOptions& options) {
  function.afterSpec += fmt::format(
      "struct Verb {{\n"
      "  template <class X, class Col> XL_FN static auto of(const X& x, const Col& col) {{ return {}; }}\n"
      "  template <class Result> XL_FN static auto valueOf(const Result& r) {{ return {}; }}\n"
      "}};\n",
      verb.reducer, verb.value);
  function.spec.constant("int", "kStateWords",
                         verb.stateSize * std::max({sizeOf(dtype), sizeOf(result), 4}) / 4);
  useRowLanguage(function, verb.name, dtype, verb.needsFloats, "BlockReduce<Spec, Verb>");
  function.signature = fmt::format("XL_FN bool {0}({1}, {2}, {0}Scratch& scratch, int cols = {3})",
                                   function.name, function.registers(dtype, "x", Use::read),
                                   function.registers(result, "results", Use::written), function.tile.cols());
  function.body = fmt::format("return {}::Rows::run<{}>(x, results, scratch, cols)", function.scope(),
                              options.inEveryThread);
  return function;
}

DType widened(DType type) {
  return sizeOf(type) >= 4 ? type : isFloat(type) ? DType::f32 : isUnsigned(type) ? DType::u32 : DType::i32;
}

}  // namespace

void DeviceHeader::addPosition(const std::string& name, const LinearLayout& layout) {
  OnTile function(name, "registers.cuh", layout, target_);
  function.describe("Where a register's element is");
  function.runsOn(function.layout, false);
  function.spec.map("Row", function.layout.sublayout(function.layout.getInDimNames(), {"row"}));
  function.spec.map("Col", function.layout.sublayout(function.layout.getInDimNames(), {"col"}));
  function.signature = fmt::format("XL_FN xl::Position {}(int reg)", name);
  function.body =
      fmt::format("return {{xl::apply<{0}::Row>(reg), xl::apply<{0}::Col>(reg)}}", function.specName());
  add(function);
}

void DeviceHeader::addLoad(const std::string& name, const LinearLayout& layout, DType dtype) {
  OnTile function = accessOf(name, layout, dtype, target_);
  function.describe("Loads a tile, with `fill` beyond `rows` and `cols`");
  function.signature = fmt::format(
      "XL_FN void {0}({1}, {5}, xl::i64 rowStride = {4}, int rows = {3}, int cols = {4}, {2} "
      "fill = {{}})",
      name, function.registers(dtype, "x", Use::written), deviceType(dtype), function.tile.rows(),
      function.tile.cols(), OnTile::pointer(dtype, "tile", Use::read));
  function.body =
      fmt::format("xl::BlockAccess<{}>::load(x, tile, rowStride, rows, cols, fill)", function.specName());
  add(function);
}

void DeviceHeader::addStore(const std::string& name, const LinearLayout& layout, DType dtype) {
  OnTile function = accessOf(name, layout, dtype, target_);
  function.describe("Stores a tile's first `rows` and `cols`");
  function.signature =
      fmt::format("XL_FN void {0}({1}, {2}, xl::i64 rowStride = {4}, int rows = {3}, int cols = {4})", name,
                  function.registers(dtype, "x", Use::read), OnTile::pointer(dtype, "tile", Use::written),
                  function.tile.rows(), function.tile.cols());
  function.body =
      fmt::format("xl::BlockAccess<{}>::store(x, tile, rowStride, rows, cols)", function.specName());
  add(function);
}

void DeviceHeader::addReduce(const std::string& name, const LinearLayout& layout, DType dtype,
                             Reduction reduction, const BlockReduceOptions& options) {
  add(reductionOf({name, "block_rows.cuh", layout, target_}, kVerbs.at(static_cast<std::size_t>(reduction)),
                  dtype, reduction >= Reduction::argmax ? DType::i32 : widened(dtype), options));
}

void DeviceHeader::addReduce(const std::string& name, const LinearLayout& layout, DType dtype,
                             const CustomReduction& reduction, const BlockReduceOptions& options) {
  OnTile function(name, "block_rows.cuh", layout, target_);
  function.afterSpec = printCustomReducer(reduction);
  add(reductionOf(function, {"customReduction", "Custom::of(x, col)"}, dtype, reduction.accumulator,
                  options));
}

void DeviceHeader::addSoftmax(const std::string& name, const LinearLayout& layout, DType dtype,
                              const BlockSoftmaxOptions& options) {
  OnTile function(name, "block_rows.cuh", layout, target_);
  useRowLanguage(function, options.log ? "logSoftmax" : "softmax", dtype, true,
                 fmt::format("BlockSoftmax<Spec, row::{}, {}>", options.log ? "kWithLogs" : "kNoLogs",
                             options.maskedRows == MaskedRows::zero));
  function.signature = fmt::format("XL_FN void {0}({1}, {0}Scratch& scratch, {2} scale = 1, int cols = {3})",
                                   name, function.registers(dtype, "x", Use::written),
                                   deviceType(widened(dtype)), function.tile.cols());
  function.body = fmt::format("{}::Rows::run(x, scratch, scale, cols)", function.scope());
  add(function);
}

void DeviceHeader::addTopK(const std::string& name, const LinearLayout& layout, DType dtype, int mostK,
                           const BlockTopKOptions& options) {
  OnTile function(name, "block_top_k.cuh", layout, target_);
  const Tile& tile = function.tile;
  if (mostK < 1 || mostK > tile.cols())
    fail("{}: k is {}, but must be from 1 to a row's {} elements", name, mostK, tile.cols());
  const int keyBits = 8 * sizeOf(dtype);
  const int endBit = options.endBit.value_or(keyBits);
  if (options.beginBit < 0 || options.beginBit >= endBit || endBit > keyBits) {
    fail("{}: bits {} to {} are no range of the {} that a key has", name, options.beginBit, endBit, keyBits);
  }
  const LinearLayout rowOfThread = tile.layout.sublayout({"lane", "warp"}, {"row"});
  const bool rowsSpanWarps = kernel(rowOfThread) != kernel(rowOfThread.sublayout({"lane"}, {"row"}));
  const int team = rowsSpanWarps ? tile.threads() : target_.warpSize;
  const bool sortsByBins = options.sorted && mostK > kLongList && tile.rows() == 1 && tile.warpSteps > 0;
  const int placeBits = bitWidth(mostK);
  const int entryBytes = 8 * sizeOf(widened(dtype)) + tile.colBits + placeBits <= 64 ? 8 : 16;

  SpecPrinter& spec = function.spec;
  spec.tile("Team", teamOf(team, target_));
  spec.alias("Element", nameOf(dtype));
  spec.alias("Value", options.valueType ? nameOf(*options.valueType) : "Absent");
  spec.alias("Entry", fmt::format("u{}", 8 * entryBytes));
  spec.constant("bool", "kLargest", options.largest);
  spec.constant("bool", "kSorted", options.sorted);
  spec.constant("bool", "kHasBitRange", endBit - options.beginBit < keyBits);
  spec.constant("int", "kBeginBit", options.beginBit);
  spec.constant("int", "kEndBit", endBit);
  spec.constant("int", "kMostK", mostK);
  spec.constant("int", "kPlaceBits", placeBits);
  spec.constant("int", "kOwnBinBits", tile.laneSteps >= 5 ? 2 : 3);  // 128 bins measured faster than 256.
  spec.constant("int", "kMostToCount", kLongList);
  spec.constant("int", "kSortBinBits", std::clamp(ceilLog2(mostK), ceilLog2(team), ceilLog2(team) + 4));
  spec.constant("int", "kSamples", sortsByBins ? samplesToSort(mostK) : 0);

  function.afterSpec = fmt::format(
      "static_assert(kLeastLanes <= {0}, \"{1} is for warps of exactly {0}\");\n\n", target_.warpSize, name);

  const std::string worker = fmt::format("xl::BlockTopK<{}>", function.specName());
  const int valueBytes = options.valueType ? sizeOf(*options.valueType) : 0;
  function.scratch = worker + "::Scratch";
  function.scratchBytes = std::int64_t{tile.rows()} * mostK *
                          (2 * sizeOf(widened(dtype)) + valueBytes + (options.sorted ? entryBytes : 0));
  function.describe(fmt::format("Calls emit(row, place, key, {}) for the best k of each row, up to {}",
                                options.valueType ? "value" : "col", mostK));
  function.checkLaunch();
  const std::string keys = function.registers(dtype, "keys", Use::read);
  function.signature = fmt::format(
      "template <class Emit>\nXL_FN void {0}({1}, {2}int k, {0}Scratch& scratch, Emit emit, int cols = "
      "{3})",
      name, keys, options.valueType ? function.registers(*options.valueType, "values", Use::read) + ", " : "",
      tile.cols());
  function.body = fmt::format("{}{}::run(keys, values, k, scratch, emit, cols)",
                              options.valueType ? ""
                                                : fmt::format("const xl::Absent values[{}] = {{}};\n  ",
                                                              function.layout.getInDimSize("register")),
                              worker);
  add(function);
}

}  // namespace xorlane
