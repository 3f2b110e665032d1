// Block top-k against a stable sort, under random layouts and options.
#include <numeric>
#include <random>

#include "codegen/header/harness.h"

namespace xorlane::test {
namespace {

/// The unsigned number that orders as the key does.
Word orderOf(Word key, DType type) {
  const int bits = 8 * sizeOf(type);
  const Word sign = bit(bits - 1);
  if (!isFloat(type)) return isUnsigned(type) ? key : key ^ sign;
  const int fraction = type == DType::f16 ? 10 : type == DType::bf16 ? 7 : type == DType::f32 ? 23 : 52;
  const Word magnitude = key & (sign - 1);
  if (magnitude > (sign - 1) >> fraction << fraction) return lowMask(bits);
  return key < sign || magnitude == 0 ? sign | magnitude : ~key & lowMask(bits);
}

/// Any bits, NaNs among them; a few values, which tie; a narrow range; one value; and the extremes.
Cells keysOf(int pattern, std::size_t count, DType type) {
  std::mt19937_64 random(pattern);
  const Word all = lowMask(8 * sizeOf(type));
  const std::array<Word, 5> few{random(), random(), random(), random(), random()};
  const std::array<Word, 4> extremes{0, all, all / 2, all / 2 + 1};
  Cells keys(count);
  for (Word& key : keys) {
    key = all & std::array{random(), few.at(random() % 5), few[0] + random() % 97, few[0],
                           extremes.at(random() % 4)}
                    .at(pattern);
  }
  return keys;
}

void checkTopK(const Context& device, const LinearLayout& layout, DType type, int mostK,
               const BlockTopKOptions& options) {
  const int rows = static_cast<int>(layout.getOutDimSize("row"));
  const int cols = static_cast<int>(layout.getOutDimSize("col"));
  DeviceHeader header(device.target());
  header.addTopK("best", layout, type, mostK, options);
  header.addPosition("position", layout);
  const Harness harness(device, header, layout, type,
                        fmt::format(R"(
    __shared__ bestScratch scratch[kTeams];
    xl::i64 values[N];
    for (int i = 0; i < N; ++i) values[i] = position(i).col;
    best(x, {}a, scratch[team], [&](int row, int place, T key, auto col) {{
      put(2 * (row * {} + place), key), put(2 * (row * {} + place) + 1, col);
    }}, b);)",
                                    options.valueType ? "values, " : "", mostK, mostK));

  for (int pattern = 0; pattern < 5; ++pattern) {
    const Cells keys = keysOf(pattern, layout.getTotalOutDimSize(), type);
    for (const auto& [k, valid] : {std::pair(mostK, cols), {drawBetween(0, mostK), drawBetween(0, cols)}}) {
      RC_LOG() << nameOf(type) << ", pattern " << pattern << ", k " << k << " of " << valid << "\n";
      const Cells got = harness.run(keys, 2 * rows * mostK, k, valid);
      for (int row = 0; row < rows; ++row) {
        Cells want(valid);
        std::iota(want.begin(), want.end(), 0);
        std::ranges::sort(want, {}, [&](Word col) {
          const Word order = (orderOf(keys[row * cols + col], type) & lowMask(options.endBit.value_or(64))) >>
                             options.beginBit;
          return std::pair(options.largest ? ~order : order, col);
        });
        want.resize(std::min(k, valid));
        Cells chosen;
        for (int place = 0; place < mostK; ++place) {
          const Word col = got[2 * (row * mostK + place) + 1];
          RC_ASSERT((col != Harness::kUnwritten) == (place < std::ssize(want)));
          if (col == Harness::kUnwritten) continue;
          RC_ASSERT(got[2 * (row * mostK + place)] == keys.at(row * cols + col));
          chosen.push_back(col);
        }
        if (!options.sorted) std::ranges::sort(chosen), std::ranges::sort(want);
        RC_ASSERT(chosen == want);
      }
    }
  }
}

TEST_P(DeviceFunctions, FindTheTopK) {
  checkFewCases([&] {
    for (const int maxRowBits : {0, 3}) {
      const LinearLayout layout = drawLayout(maxRowBits);
      const auto type = static_cast<DType>(drawBetween(0, static_cast<int>(DType::u64)));
      BlockTopKOptions options{.largest = drawBetween(0, 1) == 0, .sorted = drawBetween(0, 1) == 0};
      if (drawBetween(0, 1) == 1) options.valueType = DType::i64;
      if (drawBetween(0, 2) == 2) {
        options.beginBit = drawBetween(0, 8 * sizeOf(type) - 1);
        options.endBit = drawBetween(options.beginBit + 1, 8 * sizeOf(type));
      }
      checkTopK(device(), layout, type,
                drawBetween(1, std::min(static_cast<int>(layout.getOutDimSize("col")), 40)), options);
    }
  });
}

TEST_P(DeviceFunctions, SortALongTopKOrTakeTheWholeRow) {
  const int lanes = device().target().warpSize;
  const LinearLayout layout = identity1D(4, "register", "col") * identity1D(lanes, "lane", "col") *
                              identity1D(128 / lanes, "warp", "col") * identity1D(1, "block", "row");
  checkFewCases(
      [&] {
        checkTopK(device(), layout, DType::f32, 300, {});
        checkTopK(device(), layout, DType::f64, 512, {.largest = false});
        checkTopK(device(), layout, DType::f16, 512, {.sorted = false, .beginBit = 3, .endBit = 15});
      },
      1);
}

}  // namespace
}  // namespace xorlane::test
