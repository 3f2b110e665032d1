// Tests the cache with real processes: many at once, killed, unprivileged, moved and forked.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <thread>

#include "jit/cache/kernel_cache.h"
#include "support/cache.h"
#include "support/child.h"
#include "support/scoped_variable.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

namespace fs = std::filesystem;
using Processes = WithCache;
constexpr uid_t kNobody = 65534;

TEST_F(Processes, SixteenAtOnceLeaveOneEntry) {
  std::vector<Child> children;
  while (children.size() < 16) children.emplace_back([&] { sumWith(folder()); });
  for (const Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(entries().size(), 1);
  EXPECT_EQ(sumWith(folder()).diskHits, 1);
}

TEST_F(Processes, NobodyWaitsForOneThatHangsOrIsKilledWhileCompiling) {
  // The script reports the real compiler's version, so its kernels have the same keys.
  const fs::path hanging = root() / "c++";
  ASSERT_TRUE(writeFile(
      hanging, "#!/bin/sh\ncase $1 in -*) exec c++ \"$@\";; esac\ntouch \"$0.started\"\nsleep 60\n"));
  fs::permissions(hanging, fs::perms::owner_all);
  const Child child([&] {
    const ScopedVariable compiler("XORLANE_HOST_CXX", hanging);
    const ScopedVariable litter("TMPDIR", root());
    sumWith(folder());
  });
  for (int tries = 0; !fs::exists(root() / "c++.started"); ++tries) {
    ASSERT_LT(tries, 3000);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(sumWith(folder()).compiles, 1);
  child.kill();
  EXPECT_FALSE(child.succeeds());
  EXPECT_EQ(sumWith(folder()).diskHits, 1);
  EXPECT_EQ(entries().size(), 1);
}

TEST_F(Processes, NeedNoHomeAndNoRightToWrite) {
  sumWith(folder());
  constexpr auto kReadOnly = static_cast<fs::perms>(0555);
  for (const fs::path& path : {entries().at(0), folder(), folder().parent_path(), root()})
    fs::permissions(path, kReadOnly);
  const Child child([&] {
    ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0);  // Root may write anywhere.
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "XORLANE_CACHE_DIR", "TMPDIR"}) unsetenv(name);
    EXPECT_EQ(sumWith(std::nullopt).compiles, 1);
    EXPECT_EQ(sumWith(root() / "unwritable").compiles, 1);
    EXPECT_EQ(sumWith(folder()).diskHits, 1);
    EXPECT_EQ(sumWith(folder(), "gfx942").compiles, 1);
    std::fflush(nullptr);
    _exit(HasFailure() ? 1 : 0);  // Another user's leak check may not inspect this process.
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(entries().size(), 1);
  for (const fs::path& path : {root(), folder().parent_path(), folder()})
    fs::permissions(path, fs::perms::owner_all);
}

TEST_F(Processes, AFrozenContextSaysThatItMayNotReadTheCache) {
  sumWith(folder());
  const auto sumFrozen = [&] {
    const Context host = Context::host(std::nullopt, {.cacheDir = folder()});
    host.freeze();
    expectSum(host);
  };
  fs::permissions(folder(), fs::perms::all);
  EXPECT_FAILS_WITH(FrozenError, sumFrozen(), "anyone has permission to write it");
  fs::permissions(folder(), fs::perms::none);
  const Child child([&] {
    ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0);
    unsetenv("TMPDIR");
    EXPECT_FAILS_WITH(FrozenError, sumFrozen(), "this user has no permission to read");
    std::fflush(nullptr);
    _exit(HasFailure() ? 1 : 0);
  });
  EXPECT_TRUE(child.succeeds());
  fs::permissions(folder(), fs::perms::owner_all);
}

TEST_F(Processes, SayThatATemporaryFolderIsFull) {
  EXPECT_FAILS_WITH(UnavailableError, writeTemporaryFile("/dev/full", "x"), "the disk is full");
  const ScopedVariable unusable("TMPDIR", "/dev/full");
  EXPECT_FAILS_WITH(UnavailableError, sumWith(folder()), "set TMPDIR");
}

/// A fake compiler that returns the source as the binary, and so needs no disk.
class Echo : public Compiler {
 public:
  explicit Echo(std::string identity) : identity_(std::move(identity)) {}
  std::string identity(bool /*isCustom*/) const override { return identity_; }
  std::string compile(const Program& program) const override { return program.source; }

 private:
  std::string identity_;
};

CacheStats echo(const fs::path& folder, const std::string& compiler, const std::string& source) {
  KernelCache cache(nullptr, [&] { return std::make_unique<Echo>(compiler); }, nullptr, {.cacheDir = folder});
  EXPECT_EQ(cache.get({.source = source})->program.source, source);
  return cache.stats();
}

TEST_F(Processes, SurviveAFullDisk) {
  const Child child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit fewBytes{100, 100};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &fewBytes), 0);
    EXPECT_EQ(echo(folder(), "1.0", std::string(1000, 'x')).compiles, 1);
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_THAT(entries(), testing::IsEmpty());
}

TEST_F(Processes, MissAfterAChangeOfCompilerOptionOrDeviceHeader) {
  EXPECT_EQ(echo(folder(), "1.0 -O3", "header").compiles, 1);
  EXPECT_EQ(echo(folder(), "1.0 -O3", "header").diskHits, 1);
  EXPECT_EQ(echo(folder(), "1.1 -O3", "header").compiles, 1);
  EXPECT_EQ(echo(folder(), "1.0 -O2", "header").compiles, 1);
  EXPECT_EQ(echo(folder(), "1.0 -O3", "header, mended").compiles, 1);
}

TEST_F(Processes, CompileNothingAfterTheProgramAndTheCacheHaveMoved) {
  const auto logOf = [](const fs::path& program, const fs::path& cache) {
    const ScopedVariable log("XORLANE_LOG", "1");
    const ScopedVariable where("XORLANE_CACHE_DIR", cache);
    return runProcess({program, "--gtest_filter=*Plans.UseTheCallersScratch/sm_90"})
        .value_or(ProcessResult{})
        .output;
  };
  const fs::path program = fs::read_symlink("/proc/self/exe");
  EXPECT_THAT(logOf(program, folder()),
              testing::HasSubstr("xorlane: sum over rows of 40000 f32: compiled in"));
  fs::copy_file(program, root() / "program");
  fs::rename(folder(), root() / "moved");
  const std::string log = logOf(root() / "program", root() / "moved");
  EXPECT_THAT(log, testing::HasSubstr("loaded from the cache"));
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("compiled")));
}

TEST_F(Processes, ForkAfterCompilingOffline) {
  for (const char* target : {"sm_90", "gfx942"}) {
    const auto offline = openCompilerOrSkip(target, {.cacheDir = folder()});
    if (!offline) return;
    const auto plan = [&](std::int64_t cols) { planReduce(*offline, Reduction::sum, {.cols = cols}); };
    offline->warmUp([](const Context& context) {
      planReduce(context, Reduction::sum, {.cols = 8}, {.schedule = {.fit = Fit::anyLength}});
    });
    const std::int64_t before = offline->cacheStats().compiles;
    const Child child([&] {
      plan(8);
      plan(100);
      EXPECT_EQ(offline->cacheStats().compiles, before + 1);
    });
    EXPECT_TRUE(child.succeeds());
    plan(100);
    EXPECT_EQ(offline->cacheStats().compiles, before);
  }
}

TEST_F(Processes, LoadNoDriverOrCompilerUntilAsked) {
  const ScopedVariable loader("LD_DEBUG", "files");
  const auto listed = runProcess({fs::read_symlink("/proc/self/exe"), "--gtest_filter=Tensors.*"});
  const std::string log = listed.value_or(ProcessResult{}).output;
  EXPECT_THAT(log, testing::HasSubstr("libc.so"));
  EXPECT_THAT(log, testing::Not(testing::ContainsRegex("libcuda|libnvrtc|libamdhip|libhiprtc")));
}

TEST_F(Processes, AFailedCompileIsNotKeptWhereItsStatusIsLost) {
  const Child child([&] {
    std::signal(SIGCHLD, SIG_IGN);
    const Context host = Context::host(std::nullopt, {.cacheDir = folder()});
    EXPECT_THROW(CustomKernel<>(host, {.name = "f", .code = "oops"}), CompileError);
    expectSum(host);
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(entries().size(), 1);
}

}  // namespace
}  // namespace xorlane::test
