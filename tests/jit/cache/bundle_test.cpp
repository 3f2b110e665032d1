// A bundle serves a Context that has no compiler and no cache.
#include <fmt/format.h>

#include "support/cache.h"
#include "support/scoped_variable.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

class Bundles : public WithCache {
 protected:
  static void planTheSum(const Context& context) {
    planReduce(context, Reduction::sum, {nullptr, DType::f32, {4}}, {nullptr, DType::f32, {}});
  }
  std::filesystem::path file() const { return root() / "my kernels é"; }
  void write(const std::function<void(const Context&)>& calls = planTheSum) const {
    Context::host(Target::parse("sm_90")).writeBundle(file(), calls);
  }
  Context open(std::string_view target = "sm_90") const {
    const ScopedVariable none("XORLANE_HOST_CXX", "no such compiler");
    return Context::host(Target::parse(target), {.cacheDir = folder(), .bundle = file()});
  }
};

TEST_F(Bundles, RunWithNoCompilerAndCompileOnlyAfterAThaw) {
  write();
  const Context context = open();
  expectSum(context);
  EXPECT_EQ(context.cacheStats().diskHits, 1);
  EXPECT_THAT(context.compiler(), testing::StartsWith("C++ compiler"));
  EXPECT_FAILS_WITH(FrozenError, expectSum(context, 5), "to the warm-up that writes " + file().string());
  EXPECT_FALSE(std::filesystem::exists(folder()));
  {
    const ScopedVariable none("XORLANE_HOST_CXX", "no such compiler");
    EXPECT_FAILS_WITH(UnavailableError, context.freeze(false), "no such compiler");
  }
  EXPECT_FAILS_WITH(FrozenError, expectSum(context, 5), "frozen");
  context.freeze(false);
  expectSum(context, 5);
  EXPECT_EQ(context.cacheStats().compiles, 1);
}

TEST_F(Bundles, ServeOtherRowCountsAndOtherNumbersOfMultiprocessors) {
  Target small = Target::parse("sm_90a");
  small.multiprocessors = 20;
  Context::host(small).writeBundle(file(),
                                   [](const Context& on) { planSoftmax(on, {.cols = 40, .rows = 8}); });
  for (const int rows : {1, 8, 3000}) {
    const Context context = open();
    const DeviceBuffer x = upload(context, RowMajorMatrix<float>::Zero(rows, 40));
    softmax(context, x, x);
    EXPECT_TRUE(download<float>(x).isConstant(1.0F / 40)) << rows;
  }
}

TEST_F(Bundles, HoldCustomKernels) {
  const KernelSource source{.name = "answer",
                            .code = R"(extern "C" __global__ void answer(int* x) { *x = 42; })"};
  write([&](const Context& rehearsal) { const CustomKernel<int*> noted(rehearsal, source); });
  int x = 0;
  CustomKernel<int*>(open(), source)(1, nullptr, &x);
  EXPECT_EQ(x, 42);
}

TEST_F(Bundles, AreTheSameBytesEachTime) {
  write();
  const std::string first = readFile(file());
  write();
  EXPECT_TRUE(readFile(file()) == first);
}

TEST_F(Bundles, NameWhatIsWrongWithTheFile) {
  EXPECT_REFUSED(open(), "No such file");
  write();
  const std::string whole = readFile(file());
  const auto expectCause = [&](const std::string& bytes, const std::string& cause) {
    writeFile(file(), bytes);
    EXPECT_REFUSED(open(), cause);
  };
  expectCause("", "is empty");
  expectCause("version https://git-lfs.github.com/spec/v1\n", "no bundle of xorlane's");
  expectCause(whole.substr(0, 30), "cut short");
  expectCause(whole.substr(0, whole.size() - 1),
              fmt::format("at {} of its {} bytes", whole.size() - 1, whole.size()));
  expectCause(whole + '\n', "checksum");
  expectCause(std::string(whole).insert(whole.find('\n'), "\r"), "as binary");
  expectCause(std::string(whole).replace(whole.find('1'), 1, "2"),
              "format 2, but this xorlane reads up to 1");
  for (std::size_t at = 0; at < whole.size(); at += at < 300 ? 1 : 997) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    expectCause(damaged, file().string());
  }
  EXPECT_REFUSED(Context::host({}, {.bundle = root()}), "Is a directory");
  EXPECT_REFUSED(Context::host({}, {.bundle = "/dev/zero"}), "no bundle");
}

TEST_F(Bundles, NameTheDeviceThatTheyAreFor) {
  write();
  EXPECT_REFUSED(open("gfx942"),
                 "is for the host back end as sm_90, but this is the host back end as gfx942");
  EXPECT_REFUSED(Context::offline(Target::parse("sm_90"), {.bundle = file()}), "but this is a GPU, sm_90");
  Target less = Target::parse("sm_90");
  less.sharedBytes = 1 << 16;
  EXPECT_REFUSED(Context::host(less, {.bundle = file()}), "but this GPU has 32 and 65536");
  EXPECT_REFUSED(Context::host({}, {.bundle = file(), .tuning = file()}), "takes no tuning table");
}

TEST_F(Bundles, ThatCannotBeWrittenLeaveTheOldOne) {
  write();
  EXPECT_THROW(write([](const Context& rehearsal) { planTopK(rehearsal, {.cols = 1, .k = 2}); }),
               ArgumentError);
  expectSum(open());
  EXPECT_REFUSED(Context::host().writeBundle(root() / "none" / "x", planTheSum), "No such file");
  EXPECT_REFUSED(Context::host().writeBundle(root(), planTheSum), "no plain file");
}

TEST_F(Bundles, OfFormatOneOpenInLaterBuildsAndSayWhyAKernelIsMissing) {
  const Context context =
      Context::offline(Target::parse("sm_90"), {.bundle = XORLANE_TEST_DATA "/stored/format-1.bundle"});
  EXPECT_THAT(context.compiler(), testing::StartsWith("NVRTC release 13.0"));
  EXPECT_FAILS_WITH(FrozenError, planTheSum(context), "was written by xorlane 0.1.0+");
}

}  // namespace
}  // namespace xorlane::test
