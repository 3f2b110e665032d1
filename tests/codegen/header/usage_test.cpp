// What the compilers make of a header, and what a user's mistakes give.
#include <fmt/ranges.h>

#include "codegen/header/harness.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

/// A kernel that calls every kind of function, from two headers of which one comes twice.
KernelSource everything(const Target& target) {
  const std::uint64_t lanes = target.warpSize;
  const LinearLayout row = toLinearLayout(Blocked{{4}, {lanes}, {2}, {0}}, {8 * lanes});
  const LinearLayout inWarp = identity1D(2, "lane", "dim0") * identity1D(4, "register", "dim0") *
                              identity1D(lanes / 2, "lane", "dim0") * identity1D(2, "warp", "dim0");
  DeviceHeader moves(target);
  moves.addLoad("load", row, DType::f16);
  moves.addStore("store", row, DType::f16);
  moves.addConvert("shuffled", row, inWarp, DType::f16);
  moves.addConvert("spread", inWarp, toLinearLayout(Blocked{{1}, {lanes}, {2}, {0}}, {8 * lanes}),
                   DType::f16);
  DeviceHeader maths(target);
  maths.addPosition("position", row);
  maths.addSoftmax("normalise", row, DType::f16, {.log = true});
  maths.addReduce("total", row, DType::f16, Reduction::logSumExp);
  maths.addReduce("own", row, DType::f16, {.combine = "fmax(a, b)", .identity = "0"},
                  {.inEveryThread = false});
  maths.addTopK("best", row, DType::f16, 5, {.beginBit = 2});
  maths.addTopK("wide", row, DType::f32, 5, {.sorted = false});
  maths.addTopK("wider", toLinearLayout(Blocked{{2, 4}, {lanes / 4, 4}, {1, 2}, {1, 0}}, {lanes / 2, 32}),
                DType::i64, 5);
  maths.addTopK("sortAll", row, DType::f16, static_cast<int>(8 * lanes), {.valueType = DType::f32});
  KernelSource source = Harness::sourceOf(maths, row, DType::f16, R"(
    __shared__ struct { shuffledScratch a; spreadScratch b; normaliseScratch c; totalScratch d; ownScratch e; bestScratch f; sortAllScratch g; wideScratch h; widerScratch i; } scratch;
    T y[N];
    float sums[N];
    load(x, reinterpret_cast<const T*>(in), 0, 1, a);
    shuffled(x, y, scratch.a);
    spread(y, x, scratch.b);
    normalise(x, scratch.c);
    total(x, sums, scratch.d);
    if (own(x, sums, scratch.e)) put(position(0).col, sums[0]);
    best(x, a, scratch.f, [&](int, int place, T, int col) { put(place, col); });
    sortAll(x, sums, b, scratch.g, [&](int, int place, T, float sum) { put(place, sum); });
    wide(sums, a, scratch.h, [&](int, int place, float key, int) { put(place, key); });
    const xl::i64 keys[8] = {a, b, thread};
    wider(keys, a, scratch.i, [&](int row, int, xl::i64 key, int) { put(row, key); });
    store(x, reinterpret_cast<T*>(out));)");
  source.headers.insert(source.headers.end(), {moves.source(), moves.source()});
  return source;
}

TEST(CompilesHeaders, UnderNvrtcAndHiprtc) {
  for (const char* name : {"sm_75", "sm_90", "gfx942", "gfx1100"}) {
    const auto offline = openCompilerOrSkip(name);
    if (!offline) return;
    const CustomKernel<void*, void*, int, int, int> kernel(*offline, everything(offline->target()));
    EXPECT_REFUSED(kernel(1, nullptr, nullptr, nullptr, 0, 0, 0), "only compiles");
    EXPECT_FAILS_WITH(CompileError, (CustomKernel<int>(*offline, everything(offline->target()))),
                      "parameters of probe differ");
  }
}

TEST(CompilesHeaders, ButNotTopKForOtherWarps) {
  const auto offline = openCompilerOrSkip("gfx942");
  if (!offline) return;
  const KernelSource source = everything(Target::parse("sm_90"));
  EXPECT_FAILS_WITH(CompileError, (CustomKernel<void*, void*, int, int, int>(*offline, source)),
                    "best is for warps of exactly 32");
}

TEST(CompilesHeaders, UnderNvccWithNoWarning) {
  const TemporaryFolder folder;
  const KernelSource source = everything(Target::parse("sm_90"));
  ASSERT_TRUE(writeFile(folder.path() / "all.cu", fmt::format("#include <cuda_fp16.h>\n{}{}",
                                                              fmt::join(source.headers, ""), source.code)));
  const auto result = runProcess(
      {"nvcc", "-std=c++17", "-arch=sm_90", "-c", folder.path() / "all.cu", "-o", folder.path() / "all.o"});
  if (!result) GTEST_SKIP() << "no nvcc";
  EXPECT_TRUE(result->succeeded);
  EXPECT_EQ(result->output, "");
}

TEST_P(DeviceFunctions, RunInACustomKernelWhoseMistakesHaveTheirLine) {
  KernelSource source{.name = "count", .threads = 64, .fileName = "my count.cu"};
  source.code =
      "\xef\xbb\xbf// As saved on Windows.\r\nextern \"C\" __global__ void count(char step, int* out) {\r\n"
      "  out[blockIdx.x * blockDim.x + threadIdx.x] = step * gridDim.x + blockDim.x;\r\n}";
  const DeviceBuffer out(device(), DType::i32, {3 * 128});
  std::vector<int> got(out.size());
  for (const int threads : {64, 128}) {
    source.threads = threads;
    CustomKernel<char, int*>(device(), source)(3, nullptr, 10, out.as<int>());
    out.download(got.data());
    EXPECT_EQ(std::ranges::count(std::span(got).first(3 * threads), 30 + threads), 3 * threads);
  }
  EXPECT_REFUSED((CustomKernel<char, int*>(device(), source)(-1, nullptr, 0, nullptr)), "not -1");
  EXPECT_FAILS_WITH(CompileError, (CustomKernel<int, int*>(device(), source)), "parameters of count differ");
  source.code += "\nint broken = oops;";
  EXPECT_THAT([&] { (CustomKernel<char, int*>(device(), source)); },
              testing::ThrowsMessage<CompileError>(testing::ContainsRegex("my count.cu[:(]5.*oops")));
  source.threads = 48;
  EXPECT_REFUSED(CustomKernel<>(device(), source), "whole warps");
}

TEST(DeviceHeaders, RefuseWhatCannotWork) {
  DeviceHeader header(Target::parse("sm_90"));
  const LinearLayout warp = identity1D(32, "lane", "col");
  header.addLoad("load", warp, DType::f32);
  const std::string before = header.source();
  EXPECT_REFUSED(header.addStore("load", warp, DType::f32), "load is taken");
  EXPECT_REFUSED(header.addStore("a(); //", warp, DType::f32), "not a C++ identifier");
  EXPECT_REFUSED(header.addStore("f", identity1D(64, "lane", "col"), DType::f32), "warps have 32");
  EXPECT_REFUSED(header.addStore("f", warp * identity1D(2, "block", "col"), DType::f32), "one block");
  EXPECT_REFUSED(header.addStore("f", identity1D(32, "lane", "x"), DType::f32), "to row and col");
  EXPECT_REFUSED(header.addLoad("f", toLinearLayout(NvidiaMma{2, {1, 1, 1}}, {1, 16, 16}), DType::f32),
                 "one or two dims");
  EXPECT_REFUSED(header.addSoftmax("f", warp, DType::i32), "needs a float type");
  EXPECT_REFUSED(header.addTopK("f", warp, DType::f32, 33), "from 1 to a row's 32");
  EXPECT_REFUSED(header.addTopK("f", warp, DType::u8, 2, {.endBit = 9}), "no range");
  EXPECT_REFUSED(header.addConvert("f", warp, warp, DType::f32, {identity1D(16, "offset", "col")}),
                 "must each cover");
  EXPECT_EQ(header.source(), before);

  const LinearLayout sly = identity1D(32, "lane", "x\\\r\n#error\r");
  header.addConvert("f", sly, sly, DType::f32);
  EXPECT_THAT(header.source(), testing::HasSubstr("x??\n// #error?"));
}

}  // namespace
}  // namespace xorlane::test
