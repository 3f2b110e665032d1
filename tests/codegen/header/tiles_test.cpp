// Loads, stores, reductions, softmax and conversions, under random layouts.
#include <cmath>
#include <random>

#include "codegen/header/harness.h"

namespace xorlane::test {
namespace {

RUN_ON_EVERY_DEVICE(DeviceFunctions);

float asFloat(std::uint64_t cell) { return std::bit_cast<float>(static_cast<std::uint32_t>(cell)); }
DType drawUnsigned() { return static_cast<DType>(static_cast<int>(DType::u8) + drawBetween(0, 3)); }

Cells drawCells(const LinearLayout& layout, DType type) {
  std::mt19937_64 random(drawBetween(0, 1000));
  Cells cells(layout.getTotalOutDimSize());
  for (std::uint64_t& cell : cells) cell = random() & lowMask(8 * sizeOf(type));
  return cells;
}

TEST_P(DeviceFunctions, LoadAndStoreWithinBounds) {
  checkFewCases([&] {
    const LinearLayout layout = drawLayout(4);
    const DType type = drawUnsigned();
    const int rows = static_cast<int>(layout.getOutDimSize("row"));
    const int cols = static_cast<int>(layout.getOutDimSize("col"));
    DeviceHeader header = newHeader();
    header.addLoad("load", layout, type);
    header.addStore("store", layout, type);
    header.addPosition("position", layout);
    // `a` cuts the last rows and columns off the store, and `b` misaligns the tile.
    const Harness harness(device(), header, layout, type,
                          fmt::format(R"(
      constexpr int kRows = {}, kCols = {}, kSize = kRows * kCols;
      T* const tile = reinterpret_cast<T*>(out + kSize + 2 * {} + 2) + b;
      const int owned = thread * N;
      for (int i = 0; i < N; ++i) put(kSize + 2 * (owned + i), position(i).row * kCols + position(i).col);
      store(x, tile, kCols + 16, kRows - a / 2, kCols - a);
      __syncthreads();
      load(x, tile, kCols + 16, kRows, kCols - a / 3, T(7));
      for (int i = 0; i < N; ++i) put(kSize + 2 * (owned + i) + 1, x[i]);)",
                                      rows, cols, layout.getTotalInDimSize()));
    const Cells tile = drawCells(layout, type);
    const std::vector<int> elements = elementsOf(layout);
    for (const auto& [cut, shift] : {std::pair(0, 0), {0, 1}, {3, 0}}) {
      const Cells got = harness.run(tile, 2 * (elements.size() + rows * (cols + 16) + 2), cut, shift);
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const int row = elements[i] / cols;
        const int col = elements[i] % cols;
        const bool isStored = row < rows - cut / 2 && col < cols - cut;
        RC_ASSERT(got[tile.size() + 2 * i] == static_cast<std::uint64_t>(elements[i]));
        RC_ASSERT(got[tile.size() + 2 * i + 1] == (col >= cols - cut / 3 ? 7
                                                   : isStored
                                                       ? tile[elements[i]]
                                                       : Harness::kUnwritten & lowMask(8 * sizeOf(type))));
      }
    }
  });
}

TEST_P(DeviceFunctions, ReduceAndNormaliseEachRow) {
  checkFewCases([&] {
    const LinearLayout layout = drawLayout(4);
    const int cols = static_cast<int>(layout.getOutDimSize("col"));
    DeviceHeader header = newHeader();
    header.addReduce("total", layout, DType::f32, Reduction::sum, {.inEveryThread = false});
    header.addReduce("first", layout, DType::f32, Reduction::argmax);
    header.addReduce("spread", layout, DType::f32, Reduction::variance);
    header.addReduce("weighed", layout, DType::f32,
                     {.map = "x * i", .combine = "a + b", .identity = "0", .finish = "a + n"});
    header.addSoftmax("normalise", layout, DType::f32);
    const Harness harness(device(), header, layout, DType::f32, R"(
      __shared__ struct { totalScratch a; firstScratch b; spreadScratch c; weighedScratch d; normaliseScratch e; } scratch[kTeams];
      float sums[N], variances[N], weights[N];
      int best[N];
      const bool leads = total(x, sums, scratch[team].a, a);
      first(x, best, scratch[team].b, a);
      spread(x, variances, scratch[team].c, a);
      weighed(x, weights, scratch[team].d, a);
      normalise(x, scratch[team].e, 0.5f, a);
      for (int i = 0, at = thread * N * 5; i < N; ++i, at += 5) {
        if (leads) put(at, sums[i]);
        put(at + 1, best[i]), put(at + 2, variances[i]), put(at + 3, weights[i]), put(at + 4, x[i]);
      })");

    Cells tile = drawCells(layout, DType::u8);
    for (std::uint64_t& cell : tile) cell = std::bit_cast<std::uint32_t>(static_cast<float>(cell % 16));
    const std::vector<int> elements = elementsOf(layout);
    for (const int valid : {cols, drawBetween(1, cols)}) {
      const Cells got = harness.run(tile, 5 * elements.size(), valid);
      std::map<int, std::set<std::size_t>> leaders;
      std::map<int, std::array<double, 5>> wanted;
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const int row = elements[i] / cols;
        const auto x = [&](int col) -> double { return asFloat(tile[row * cols + col]); };
        const auto [entry, isNew] = wanted.try_emplace(row);
        auto& [sum, best, squares, weighed, powers] = entry->second;
        for (int col = 0; isNew && col < valid; ++col) {
          sum += x(col), squares += x(col) * x(col), weighed += x(col) * col, powers += std::exp(x(col) / 2);
          if (x(col) > x(static_cast<int>(best))) best = col;
        }
        const auto isClose = [&](int which, double want) {
          return std::abs(asFloat(got[5 * i + which]) - want) <= 2e-5 * want;
        };
        if (got[5 * i] != Harness::kUnwritten) {
          leaders[row].insert(i / layout.getInDimSize("register"));
          RC_ASSERT(asFloat(got[5 * i]) == sum);
        }
        RC_ASSERT(static_cast<double>(got[5 * i + 1]) == best);
        RC_ASSERT(isClose(2, (squares * valid - sum * sum) / valid / valid));
        RC_ASSERT(isClose(3, weighed + valid));
        RC_ASSERT(
            isClose(4, elements[i] % cols < valid ? std::exp(asFloat(tile[elements[i]]) / 2.0) / powers : 0));
      }
      RC_ASSERT(leaders.size() == layout.getOutDimSize("row"));
      for (const auto& [row, threads] : leaders) RC_ASSERT(threads.size() == 1U);
    }
  });
}

TEST_P(DeviceFunctions, KeepTheContractOnHardRows) {
  checkFewCases([&] {
    const LinearLayout layout = drawLayout(2);
    const int cols = static_cast<int>(layout.getOutDimSize("col"));
    DeviceHeader header = newHeader();
    header.addReduce("spread", layout, DType::f32, Reduction::variance);
    header.addSoftmax("normalise", layout, DType::f32, {.maskedRows = MaskedRows::zero});
    const Harness harness(device(), header, layout, DType::f32, R"(
      __shared__ struct { spreadScratch a; normaliseScratch b; } scratch[kTeams];
      float variances[N];
      spread(x, variances, scratch[team].a, a);
      normalise(x, scratch[team].b, 1, 0);
      for (int i = 0; i < N; ++i) put(2 * (thread * N + i), variances[i]), put(2 * (thread * N + i) + 1, x[i]);)");

    constexpr float kMagnitude = 1e6;
    Cells tile = drawCells(layout, DType::u8);
    for (std::uint64_t& cell : tile)
      cell = std::bit_cast<std::uint32_t>(kMagnitude + static_cast<float>(cell % 4) / 16);
    const int valid = drawBetween(1, cols);
    std::vector<double> variances;
    for (std::size_t first = 0; first < tile.size(); first += cols) {
      double sum = 0;
      double squares = 0;
      for (const std::uint64_t cell : std::span(tile).subspan(first, valid)) {
        const double x = asFloat(cell) - kMagnitude;
        sum += x, squares += x * x;
      }
      variances.push_back((squares * valid - sum * sum) / valid / valid);
    }
    const std::vector<int> elements = elementsOf(layout);
    const Cells got = harness.run(tile, 2 * elements.size(), valid);
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const double want = variances[elements[i] / cols];
      RC_ASSERT(std::abs(asFloat(got[2 * i]) - want) <= 1e-5 * want);
      RC_ASSERT(asFloat(got[2 * i + 1]) == 0.0F);
    }
  });
}

/// Converts to each of `targets`, all in one kernel.
void checkConversions(const Context& device, const LinearLayout& from,
                      const std::vector<LinearLayout>& targets, DType type,
                      const ConvertOptions& options = {}) {
  DeviceHeader header(device.target());
  std::string body;
  std::vector<int> elements;
  for (const LinearLayout& to : targets) {
    RC_LOG() << to << "\n";
    header.addConvert(fmt::format("convert{}", elements.size()), from, to, type, options);
    body += fmt::format(R"({{
      __shared__ convert{0}Scratch scratch[kTeams];
      T y[{1}];
      convert{0}(x, y, scratch[team]);
      for (int i = 0; i < {1}; ++i) put({0} + thread * {1} + i, y[i]);
    }})",
                        elements.size(), to.getInDimSize("register"));
    std::ranges::copy(elementsOf(to), std::back_inserter(elements));
  }
  const Cells tile = drawCells(from, type);
  const Cells got = Harness(device, header, from, type, body).run(tile, elements.size());
  for (std::size_t i = 0; i < got.size(); ++i) RC_ASSERT(got[i] == tile[elements[i]]);
}

TEST_P(DeviceFunctions, ConvertBetweenAnyTwoLayouts) {
  checkFewCases([&] {
    const LinearLayout from = drawLayout(4);
    checkConversions(device(), from, {drawRelated(from, 1), drawRelated(from, 2), drawRelated(from, 3)},
                     drawUnsigned());
  });
}

TEST_P(DeviceFunctions, ConvertByEachMethodAndThroughAGivenMemory) {
  const LinearLayout registers = identity1D(4, "register", "col");
  const LinearLayout lanes = identity1D(device().target().warpSize, "lane", "col");
  const LinearLayout warps = identity1D(2, "warp", "col");
  const LinearLayout unit({{"register", {}}, {"lane", {}}, {"warp", {}}}, {{"col", 1}, {"row", 1}});
  const LinearLayout from = unit * registers * lanes * warps;
  const std::vector targets{from.permuteBases("register", {1, 0}),
                            unit * identity1D(2, "lane", "col") * registers *
                                identity1D(device().target().warpSize / 2, "lane", "col") * warps,
                            unit * warps * lanes * registers};
  std::set<Conversion::Method> methods;
  for (const LinearLayout& to : targets)
    methods.insert(cheapestConversion(from, to, 32, device().target()).method);
  EXPECT_EQ(methods.size(), 3);
  const LinearLayout memory =
      identity1D(from.getOutDimSize("col"), "offset", "col") * identity1D(1, "offset", "row");
  checkFewCases([&] {
    checkConversions(device(), from, targets, DType::u32);
    checkConversions(device(), from, targets, DType::u32, {memory});
  });
}

}  // namespace
}  // namespace xorlane::test
