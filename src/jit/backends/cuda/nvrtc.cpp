// Finds an NVRTC that suits the GPU and its driver.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "jit/backends/runtime_compiler.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

using Version = std::pair<int, int>;

constexpr int kOldestRelease = 12;

Version versionOf(const SharedLibrary& nvrtc) {
  Version version;
  nvrtc.function<int(int*, int*)>("nvrtcVersion")(&version.first, &version.second);
  return version;
}

/// The architecture's number: 90 for both sm_90 and sm_90a.
int numberOf(const Target& target) {
  const std::size_t digits = std::min(target.name.find_first_of("0123456789"), target.name.size());
  return static_cast<int>(std::strtol(target.name.c_str() + digits, nullptr, 10));
}

/// Returns the reason if this NVRTC cannot serve the target and the driver.
std::optional<std::string> whyUnusable(const SharedLibrary& nvrtc, const Target& target, int driver) {
  const auto [major, minor] = versionOf(nvrtc);
  if (major < kOldestRelease)
    return fmt::format("NVRTC {}.{} is too old, as xorlane needs {}.0 or later", major, minor,
                       kOldestRelease);
  int count = 0;
  nvrtc.function<int(int*)>("nvrtcGetNumSupportedArchs")(&count);
  std::vector<int> known(count);
  nvrtc.function<int(int*)>("nvrtcGetSupportedArchs")(known.data());
  if (!known.empty() && std::ranges::count(known, numberOf(target)) == 0) {
    return fmt::format("NVRTC {}.{} compiles for sm_{} to sm_{}, so {} needs {} one", major, minor,
                       known.front(), known.back(), target.name,
                       numberOf(target) < known.front() ? "an older" : "a newer");
  }
  if (driver > 0 && major > driver / 1000)
    return fmt::format("NVRTC {0}.{1} needs a driver for CUDA {0}", major, minor);
  return std::nullopt;
}

SharedLibrary findSuitable(const Target& target, int driver) {
  // The last name is that of every CUDA 11 release. It is tried only so that the error can say that it is too
  // old.
  const std::vector<std::string> names = libraryNames(
      "XORLANE_NVRTC",
      {"libnvrtc.so.13", "libnvrtc.so.12",
       environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/libnvrtc.so", "libnvrtc.so.11.2"});
  std::vector<std::string> reasons;
  for (const std::string& name : names) {
    const std::optional<SharedLibrary> library = SharedLibrary::tryToLoad(name);
    if (!library) continue;
    const std::optional<std::string> reason = whyUnusable(*library, target, driver);
    if (!reason) return *library;
    reasons.push_back(*reason);
  }
  constexpr std::string_view kPath =
      "set XORLANE_NVRTC to the path of libnvrtc.so if the loader does not see it";
  if (reasons.empty()) {
    return {names,
            fmt::format("NVRTC was not found. Install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, "
                        "and {}.",
                        kPath)};
  }
  fail<UnavailableError>(
      "No NVRTC here suits {}{}: {}. `pip install nvidia-cuda-nvrtc-cu12` gives release 12, and "
      "`pip install nvidia-cuda-nvrtc` the newest; {}.",
      target.name,
      driver > 0 ? fmt::format(" and a driver for CUDA {}.{}", driver / 1000, driver % 1000 / 10) : "",
      fmt::join(reasons, "; "), kPath);
}

}  // namespace

int cudaReleaseOf(std::string_view identity) {
  constexpr std::string_view kStart = "NVRTC release ";
  int major = 0;
  if (identity.starts_with(kStart)) std::from_chars(identity.begin() + kStart.size(), identity.end(), major);
  return major;
}

std::unique_ptr<Compiler> makeNvrtc(const Target& target, int driverVersion) {
  const SharedLibrary library = findSuitable(target, driverVersion);
  // NVRTC loads its builtins library by name alone. The loader may not search NVRTC's folder, so it is loaded
  // here first.
  for (const std::string& file : filesBeside(library.fileOf("nvrtcVersion"), "libnvrtc-builtins.so.")) {
    const SharedLibrary builtins({file}, "NVRTC's builtins cannot be loaded.");
  }
  const Version version = versionOf(library);
  // A generated kernel's source decides whether it is compiled for sm_90a, and the target's suffix does not.
  // A cache that was built for sm_90a then serves a GPU that reports sm_90.
  Dialect dialect{.name = "NVRTC",
                  .prefix = "nvrtc",
                  .binaryName = "CUBIN",
                  .options = {"-std=c++17", "--fmad=false", "--device-int128", "-default-device"},
                  .generatedOptions = {fmt::format("-arch=sm_{}", numberOf(target))},
                  .customOptions = {"-arch=" + target.name},
                  .wgmmaOption = "-arch=sm_90a",
                  .hasPtx = true};
  // From 12.9 on, NVRTC starts the driver for a cache of its own, after which a forked process could not use
  // the GPU.
  if (version >= Version(12, 9)) dialect.options.emplace_back("--no-cache");
  // `--minimal` saves compile time by leaving out declarations, and gives the same binary. The `-Ofc` levels
  // and lower levels of ptxas were measured too, and do not save the time that the row language's templates
  // take.
  if (version >= Version(12, 4)) dialect.generatedOptions.emplace_back("--minimal");
  return makeRuntimeCompiler(library, std::move(dialect));
}

}  // namespace xorlane
