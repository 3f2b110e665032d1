// What the compilers make of a header, and what a user's mistakes give.
#include <fmt/ranges.h>

#include "codegen/header/harness.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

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

/// Each name with and without `xl::`, and a vendor's type in the place of ours.
KernelSource portable(const Target& target) {
  DeviceHeader header(target);
  const LinearLayout row = identity1D(2, "register", "col") * identity1D(target.warpSize, "lane", "col");
  header.addLoad("load", row, DType::bf16);
  header.addSoftmax("normalise", row, DType::bf16);
  return {.name = "maths",
          .code = R"(
    struct __nv_bfloat16 { unsigned short bits; };
    extern "C" __global__ void maths(const __nv_bfloat16* in, float* out, float four) {
      __shared__ normaliseScratch scratch;
      __nv_bfloat16 x[xl::normalise_spec::kRegisters];
      load(x, in);
      normalise(x, scratch, 1, 4);
      const float share = xl::bitCast<xl::bf16>(x[0]);
      if (threadIdx.x != 0) return;
      out[0] = sqrt(four) + xl::sqrt(four) + sqrtf(four) + rsqrtf(four) + expf(0) + fmaxf(-INFINITY, share);
      out[1] = abs(-3) + max(1, 2) + min(four, 9.0f) + xl::max(four, 1) + isnan(NAN) + isinf(four) + fma(four, four, four);
    })",
          .headers = {header.source()},
          .threads = target.warpSize};
}

TEST(CompilesHeaders, WithThePortableMaths) {
  for (const char* name : {"sm_90", "gfx942"}) {
    if (const auto offline = openCompilerOrSkip(name))
      CustomKernel<void*, void*, float>(*offline, portable(offline->target()));
  }
}

TEST_P(DeviceFunctions, HaveThePortableMathsAndTakeVendorsHalves) {
  const DeviceBuffer zeros = upload(device(), Eigen::VectorXf::Zero(64));
  const DeviceBuffer out(device(), DType::f32, {2});
  CustomKernel<void*, void*, float>(device(), portable(device().target()))(1, nullptr, zeros.data(),
                                                                           out.data(), 4);
  EXPECT_EQ(download<float>(out), Eigen::Vector2f(7.75, 34));
}

TEST_P(DeviceFunctions, GiveEveryThreadTheSameVariance) {
  const LinearLayout row =
      identity1D(device().target().warpSize, "lane", "col") * identity1D(2, "warp", "col");
  DeviceHeader header = newHeader();
  header.addReduce("spread", row, DType::f32, Reduction::variance);
  const Harness harness(device(), header, row * identity1D(1, "register", "row"), DType::f32, R"(
    __shared__ spreadScratch scratch;
    float variances[N];
    x[0] = 0.1f * thread;
    spread(x, variances, scratch);
    put(thread, variances[0]);)");
  const Cells got = harness.run(Cells(128), threadsOf(row));
  EXPECT_THAT(got, testing::Each(got[0]));
}

TEST(DeviceHeaders, TheHostRefusesABlockOrColumnsThatTheLayoutLacks) {
  const Context host = Context::host(Target::parse("sm_90"));
  DeviceHeader header(host.target());
  header.addReduce("total", identity1D(32, "lane", "col") * identity1D(4, "warp", "col"), DType::f32,
                   Reduction::mean);
  const auto run = [&](int threads, int cols) {
    CustomKernel<int>(host, {.name = "f",
                             .code = R"(
      static_assert(xl::total_spec::kThreads == 128);
      extern "C" __global__ void f(int cols) {
        __shared__ totalScratch scratch;
        float x[1] = {}, means[1];
        total(x, means, scratch, cols);
      })",
                             .headers = {header.source()},
                             .threads = threads})(1, nullptr, cols);
  };
  run(128, 128);
  EXPECT_FAILS_WITH(DriverError, run(64, 128), "has not the threads of its layout");
  EXPECT_FAILS_WITH(DriverError, run(128, 129), "more `cols` than its layout has");
}

TEST(DeviceHeaders, RefuseWhatCannotWork) {
  DeviceHeader header(Target::parse("sm_90"));
  const LinearLayout warp = identity1D(32, "lane", "col");
  header.addLoad("load", warp, DType::f32);
  const std::string before = header.source();
  EXPECT_REFUSED(header.addStore("load", warp, DType::f32), "load is taken");
  EXPECT_REFUSED(header.addStore("int", warp, DType::f32), "a keyword");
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
