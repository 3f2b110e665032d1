#include <thread>

#include "jit/cache/disk_cache.h"
#include "support/cache.h"
#include "support/scoped_variable.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

namespace fs = std::filesystem;

using Cache = WithCache;

TEST_F(Cache, KeepsOnePrivateFileAKernelThatSurvivesAMove) {
  EXPECT_EQ(sumWith(folder()).compiles, 1);
  EXPECT_EQ(entries().size(), 1);
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(sumWith(folder()).diskHits, 1);
  EXPECT_EQ(sumWith(folder(), "gfx942").compiles, 1);
  fs::rename(folder(), root() / "moved");
  EXPECT_EQ(sumWith(root() / "moved").diskHits, 1);
}

TEST_F(Cache, ReplacesDamagedEntriesAndThoseOfAnotherVersion) {
  sumWith(folder());
  const fs::path entry = entries().at(0);
  const std::string whole = readFile(entry);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  std::string newer = whole;
  newer[whole.find('1')] = '2';
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() / 2), flipped, newer}) {
    ASSERT_TRUE(writeFile(entry, damaged));
    EXPECT_EQ(sumWith(folder()).compiles, 1);
    EXPECT_EQ(sumWith(folder()).diskHits, 1);
  }
}

TEST_F(Cache, WorksWithoutAUsableFolder) {
  ASSERT_TRUE(writeFile(root() / "file", ""));
  EXPECT_EQ(sumWith(root() / "file" / "below").compiles, 1);
  EXPECT_EQ(sumWith("").compiles, 1);
}

TEST_F(Cache, IgnoresAFolderThatAnyoneCanWrite) {
  sumWith(folder());
  fs::permissions(folder(), fs::perms::all);
  EXPECT_EQ(sumWith(folder()).diskHits, 0);
  fs::permissions(folder(), fs::perms::owner_all);
  fs::permissions(entries().at(0), fs::perms::all);
  EXPECT_EQ(sumWith(folder()).diskHits, 0);
}

TEST_F(Cache, EvictsTheFilesUsedLongestAgoAndNoOthers) {
  sumWith(folder());
  const fs::path first = entries().at(0);
  const fs::path abandoned = fs::path(first).replace_extension("1.draft");
  const fs::path foreign = folder() / "notes.kernel";
  for (const fs::path& path : {abandoned, foreign}) {
    ASSERT_TRUE(writeFile(path, "x"));
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  const ContextOptions twoFiles{.cacheDir = folder(), .maxCacheBytes = fs::file_size(first) * 5 / 2};
  for (const int count : {3, 4, 2}) expectSum(Context::host(std::nullopt, twoFiles), count);
  EXPECT_THAT(entries(), testing::AllOf(testing::SizeIs(3), testing::IsSupersetOf({first, foreign})));

  const ScopedVariable size("XORLANE_CACHE_MIB", "1 GB");
  EXPECT_REFUSED(Context::host(), "XORLANE_CACHE_MIB is \"1 GB\"");
}

TEST_F(Cache, KeepsToItsLimitAndSeldomListsTheFolder) {
  constexpr std::uintmax_t kLimit = 64 << 10;
  const DiskCache cache(folder(), kLimit);
  const fs::path abandoned = folder() / (hashOf("") + ".1.draft");
  int listings = 0;  // Each listing deletes the abandoned temporary file.
  for (int i = 0; i < 600; ++i) {
    const std::string key = hashOf(std::to_string(i));
    ASSERT_TRUE(cache.store(key, std::string(40, 'x')));
    ASSERT_TRUE(cache.find(key));
    listings += fs::remove(abandoned) ? 0 : 1;
    std::uintmax_t bytes = 0;
    for (const fs::path& entry : entries()) bytes += fs::file_size(entry);
    ASSERT_LE(bytes, kLimit);
    ASSERT_TRUE(writeFile(abandoned, "x"));
    fs::last_write_time(abandoned, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  EXPECT_THAT(listings, testing::AllOf(testing::Gt(60), testing::Lt(80)));
  EXPECT_THAT(entries(), testing::SizeIs(testing::AllOf(testing::Gt(510), testing::Lt(540))));
}

TEST_F(Cache, EvictsWhatIsDatedInTheFutureFirst) {
  for (const int count : {1, 2}) expectSum(Context::host(std::nullopt, {.cacheDir = folder()}), count);
  for (const fs::path& path : entries())
    fs::last_write_time(path, fs::file_time_type::clock::now() + std::chrono::hours(99));
  const ContextOptions twoFiles{.cacheDir = folder(), .maxCacheBytes = fs::file_size(entries()[0]) * 5 / 2};
  for (const int count : {3, 4}) expectSum(Context::host(std::nullopt, twoFiles), count);
  const Context frozen = Context::host(std::nullopt, twoFiles);
  frozen.freeze();
  for (const int count : {3, 4}) expectSum(frozen, count);
}

TEST_F(Cache, EvictsFromMemoryWhatNoPlanOrWarmUpHolds) {
  const Context host = Context::host(std::nullopt, {.cacheDir = "", .maxKernels = 2});
  const Plan plan = planReduce(host, Reduction::sum, {.cols = 1, .rows = 1});
  host.warmUp([](const Context& context) {
    reduce(context, Reduction::sum, {nullptr, DType::f32, {2}}, {nullptr, DType::f32, {}});
  });
  for (const int count : {3, 4, 3, 5}) expectSum(host, count);
  host.freeze();
  for (const int count : {2, 3, 5}) expectSum(host, count);
  EXPECT_FAILS_WITH(FrozenError, expectSum(host, 4), "no kernel for sum over rows of 4 f32");
  const float one = 1;
  float sum = 0;
  plan({&one, {1, 1}}, {&sum, {1}});
  EXPECT_EQ(sum, 1);
}

TEST_F(Cache, AFrozenContextFindsAnAnyLengthKernelOnDiskAndLogsIt) {
  const std::vector<float> ones(3, 1);
  float sum = 0;
  const auto sumOf = [&](const Context& host, Fit fit) {
    reduce(host, Reduction::sum, {ones.data(), {3}}, {&sum, {}}, {.schedule = {.fit = fit}});
  };
  Context::host(std::nullopt, {.cacheDir = folder()}).warmUp([&](const Context& host) {
    sumOf(host, Fit::anyLength);
  });
  EXPECT_EQ(sum, 0);
  std::string log;
  const Context host =
      Context::host(std::nullopt, {.cacheDir = folder(), .log = [&](std::string_view line) { log += line; }});
  host.freeze();
  sumOf(host, Fit::adaptive);
  EXPECT_EQ(sum, 3);
  EXPECT_THAT(log, testing::StartsWith("sum over rows of up to 4 f32: loaded from the cache in"));
}

TEST_F(Cache, EvictsUnderManyThreads) {
  const Context host = Context::host(std::nullopt, {.cacheDir = folder(), .maxKernels = 1});
  std::vector<std::jthread> threads;
  while (threads.size() < 4) {
    threads.emplace_back([&, first = static_cast<int>(threads.size())] {
      for (int i = first; i < first + 12; ++i) expectSum(host, 1 + i % 3);
    });
  }
  threads.clear();
  EXPECT_EQ(host.cacheStats().compiles, 3);
}

TEST_F(Cache, CompilesOnceForManyThreads) {
  const Context host = Context::host(std::nullopt, {.cacheDir = folder()});
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) threads.emplace_back([&] { expectSum(host); });
  }
  EXPECT_EQ(host.cacheStats().compiles, 1);
  EXPECT_EQ(host.cacheStats().memoryHits, 7);
}

TEST_F(Cache, FollowsTheEnvironment) {
  const ScopedVariable xdg("XDG_CACHE_HOME", root());
  {
    const ScopedVariable own("XORLANE_CACHE_DIR", folder());
    sumWith(std::nullopt);
    EXPECT_EQ(entries().size(), 1);
    const ScopedVariable flags("XORLANE_HOST_FLAGS", "-g");
    EXPECT_EQ(sumWith(std::nullopt).compiles, 1);
  }
  const ScopedVariable own("XORLANE_CACHE_DIR", std::nullopt);
  sumWith(std::nullopt);
  EXPECT_FALSE(fs::is_empty(root() / "xorlane"));
}

TEST(MissingCompilers, AreNamedWithTheRemedy) {
  const ScopedVariable nvrtc("XORLANE_NVRTC", "/absent/libnvrtc.so");
  const ScopedVariable hiprtc("XORLANE_HIPRTC", "/absent/libhiprtc.so");
  const ScopedVariable host("XORLANE_HOST_CXX", "/absent/c++");
  EXPECT_FAILS_WITH(UnavailableError, Context::offline(Target::parse("sm_90")), "Install the CUDA toolkit");
  EXPECT_FAILS_WITH(UnavailableError, Context::offline(Target::parse("gfx942")), "Install ROCm");
  EXPECT_FAILS_WITH(UnavailableError, Context::host(), "Install g++");
  const ScopedVariable broken("XORLANE_HOST_CXX", "false");
  EXPECT_FAILS_WITH(UnavailableError, Context::host(), "could not run \"false\"");
}

}  // namespace
}  // namespace xorlane::test
