#include "jit/cache/bundle.h"

#include <sstream>

#include "codegen/print/print.h"
#include "jit/cache/disk_cache.h"
#include "jit/system.h"
#include "jit/tuning/table_fields.h"
#include "xorlane/version.h"

namespace xorlane {

XORLANE_JSON_FIELDS(Bundle::Origin, target, isHost, compiler, schedules)
XORLANE_JSON_FIELDS(KernelRecord, call, launchStrides, batchInvariant, isAnyLength, isAnyK, schedule, body)

namespace {

constexpr std::string_view kBundleMagic = "xorlane-bundle";
constexpr int kBundleFormat = 1;
constexpr std::size_t kMostFirstLineBytes = 128;

struct BundledKernel {
  std::string source;
  std::size_t bytes = 0;
};
XORLANE_JSON_FIELDS(BundledKernel, source, bytes)

struct BundleIndex {
  std::string build;
  Bundle::Origin origin;
  std::vector<BundledKernel> kernels;
  std::vector<KernelRecord> calls;
};
XORLANE_JSON_FIELDS(BundleIndex, build, origin, kernels, calls)

/// Identifies this build. Builds between two releases have the same version, so a hash of the device code is
/// added.
std::string thisBuild() {
  std::string code;
  for (const auto& [name, text] : deviceFiles()) code += text;
  return fmt::format("{}.{}.{}+{:.8}", XORLANE_VERSION_MAJOR, XORLANE_VERSION_MINOR, XORLANE_VERSION_PATCH,
                     hashOf(code));
}

/// Returns the bytes after the first line, once they match the length and the checksum in that line.
std::string checkedContentsOf(const std::filesystem::path& file) {
  std::istringstream head(readGivenFile(file, kMostFirstLineBytes));
  std::string magic;
  int format = 0;
  std::uint32_t bytes = 0;
  std::string hash;
  head >> magic >> format >> bytes >> hash;
  if (magic != kBundleMagic)
    fail("{} is {}", file.string(),
         head.view().empty() ? "empty, and so no bundle" : "no bundle of xorlane's");
  if (format > kBundleFormat) {
    fail(
        "{} is a bundle of format {}, but this xorlane reads up to {}; upgrade it, or write the bundle again",
        file.string(), format, kBundleFormat);
  }
  const auto refuse = [&](const std::string& how) {
    fail("the bundle {} is damaged: {}. Copy it again, as binary", file.string(), how);
  };
  if (format < 1 || head.get() != '\n') refuse("its first line has changed, or is cut short");
  const auto start = static_cast<std::size_t>(head.tellg());
  std::string contents = readGivenFile(file, start + bytes + 1).erase(0, start);
  if (contents.size() < bytes)
    refuse(fmt::format("it is cut short, at {} of its {} bytes", start + contents.size(), start + bytes));
  if (hashOf(contents) != hash) refuse("its bytes do not match their checksum");
  return contents;
}

/// Searches for a tuning table's magic key and does not parse, so that a table with a mistake is protected
/// too.
bool holdsTuningTable(const std::filesystem::path& file) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return false;
  const std::string text = readFile(file);
  return !text.starts_with(kBundleMagic) && text.find("\"xorlane-tuning\"") != std::string::npos;
}

std::string describeBackEnd(const Target& target, bool isHost) {
  return isHost ? "the host back end as " + target.name : "a GPU, " + target.name;
}

}  // namespace

Bundle::Bundle(Origin origin, std::vector<KernelRecord> records)
    : origin_(std::move(origin)), records_(std::move(records)), build_(thisBuild()) {}

Bundle Bundle::read(const std::filesystem::path& file) {
  const std::string contents = checkedContentsOf(file);
  std::size_t at = std::min(contents.find('\n'), contents.size());
  auto index =
      json::read<BundleIndex>(std::string_view(contents).substr(0, at++), "the index of " + file.string());
  Bundle bundle(std::move(index.origin), std::move(index.calls));
  bundle.build_ = index.build;
  bundle.file_ = file;
  for (const auto& [source, bytes] : index.kernels) {
    if (at > contents.size() || bytes > contents.size() - at)
      fail("the bundle {} is damaged: its index lists more than it has", file.string());
    bundle.binaries_[source] = contents.substr(std::exchange(at, at + bytes), bytes);
  }
  return bundle;
}

void Bundle::write(const std::filesystem::path& file) const {
  if (holdsTuningTable(file))
    fail("{} is a tuning table, which the bundle would overwrite; name another file", file.string());
  BundleIndex index{build_, origin_, {}, records_};
  for (const auto& [source, binary] : binaries_) index.kernels.push_back({source, binary.size()});
  std::string contents = json::print(json::valueOf(index)) + '\n';
  for (const auto& [source, binary] : binaries_) contents += binary;
  if (!std::in_range<std::uint32_t>(contents.size())) fail("a bundle holds up to 4 GiB");
  replaceGivenFile(
      file, fmt::format("{} {} {} {}\n", kBundleMagic, kBundleFormat, contents.size(), hashOf(contents)) +
                contents);
}

void Bundle::add(const std::string& source, std::string binary) {
  binaries_[hashOf(source)] = std::move(binary);
}

const std::string* Bundle::find(const std::string& source) const {
  const auto found = binaries_.find(hashOf(source));
  return found != binaries_.end() ? &found->second : nullptr;
}

void Bundle::checkFits(const Target& target, const Device* device) const {
  const Target& made = origin_.target;
  const bool isHost = device != nullptr && device->isHost();
  if (isHost != origin_.isHost || !haveSameArchitecture(made, target)) {
    fail("the bundle {} is for {}, but this is {}; write one for it", file_.string(),
         describeBackEnd(made, origin_.isHost), describeBackEnd(target, isHost));
  }
  if (made.sharedBytes > target.sharedBytes || made.warpSize != target.warpSize) {
    fail("the bundle {} is for warps of {} and {} bytes of shared memory, but this GPU has {} and {}",
         file_.string(), made.warpSize, made.sharedBytes, target.warpSize, target.sharedBytes);
  }
  const int driver = device != nullptr ? device->driverVersion() / 1000 : 0;
  if (const int needed = cudaReleaseOf(origin_.compiler); driver > 0 && needed > driver) {
    fail(
        "the bundle {0} was compiled by NVRTC {1}, but the driver is for CUDA {2}; update that, or write the "
        "bundle with NVRTC {2}",
        file_.string(), needed, driver);
  }
}

std::string Bundle::remedy() const {
  if (build_ == thisBuild()) {
    return fmt::format(
        "add this call, with the same arrays, types, strides, options and schedule, to the warm-up that "
        "writes {}",
        file_.string());
  }
  return fmt::format("{} was written by xorlane {}, and this is {}, whose kernels differ; write it again",
                     file_.string(), build_, thisBuild());
}

}  // namespace xorlane
