#include "jit/cache/disk_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "jit/system.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;
constexpr std::size_t kKeyLength = 32;
/// A temporary file (".draft") of this age was left by a process that was killed.
constexpr std::chrono::hours kAbandoned{1};
/// A file that was written just now may be dated this far ahead.
constexpr std::chrono::seconds kClockSkew{5};
/// Listing a full folder takes a large part of a compile's time, so it is done once for each 64th of the
/// limit.
constexpr int kListingsToFill = 64;

/// Entries hold code that gets executed, so the cache ignores a file or folder that anyone may write.
bool isTrusted(const fs::path& path, fs::file_type type) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  return status.type() == type && (status.permissions() & fs::perms::others_write) == fs::perms::none;
}

std::string headerOf(const std::string& key, std::string_view binary) {
  return fmt::format("xorlane-kernel {} {} {}\n", kFormatVersion, key, hashOf(binary));
}

}  // namespace

std::string hashOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

fs::path DiskCache::defaultFolder() {
  if (const auto folder = environment("XORLANE_CACHE_DIR")) return *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return fs::path(*folder) / "xorlane";
  if (const auto home = environment("HOME")) return fs::path(*home) / ".cache" / "xorlane";
  return {};
}

std::uint64_t DiskCache::defaultMaxBytes() {
  const std::string text = environment("XORLANE_CACHE_MIB").value_or("1024");
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error != std::errc() || *end != '\0')
    fail("XORLANE_CACHE_MIB is \"{}\", but must be a whole number of MiB", text);
  return std::uint64_t{mebibytes} << 20;
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  const fs::path entry = folder_ / (key + ".kernel");
  if (!isTrusted(folder_, fs::file_type::directory) || !isTrusted(entry, fs::file_type::regular))
    return std::nullopt;
  const std::string file = readFile(entry);
  std::string binary = file.substr(file.find('\n') + 1);
  if (!file.starts_with(headerOf(key, binary))) return std::nullopt;
  std::error_code readOnly;
  // Eviction takes this date as the time of last use.
  fs::last_write_time(entry, fs::file_time_type::clock::now(), readOnly);
  return binary;
}

bool DiskCache::store(const std::string& key, const std::string& binary) const {
  std::error_code error;
  fs::create_directories((folder_ / "").parent_path().parent_path(), error);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!isTrusted(folder_, fs::file_type::directory)) return false;
  std::random_device random;
  const fs::path temporary = folder_ / fmt::format("{}.{:08x}{:08x}.draft", key, random(), random());
  const std::string file = headerOf(key, binary) + binary;
  bool stored = writeFile(temporary, file);
  if (stored) {
    fs::permissions(temporary, fs::perms::others_write, fs::perm_options::remove, error);
    fs::rename(temporary, folder_ / (key + ".kernel"), error);
    stored = !error;
  }
  fs::remove(temporary, error);
  bytesUntilListing_ -= std::ssize(file);
  if (bytesUntilListing_ < 0) {
    const std::uint64_t room = maxBytes_ - evict(folder_ / (key + ".kernel"));
    bytesUntilListing_ = static_cast<std::int64_t>(std::min(room, maxBytes_ / kListingsToFill));
  }
  return stored;
}

std::optional<std::string> DiskCache::whyUnusable(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  for (const fs::path& path : {folder_ / "", folder_ / (key + ".kernel")}) {
    const bool isFolder = !path.has_filename();
    if (eaccess(path.c_str(), isFolder ? X_OK : R_OK) != 0) {
      if (errno != EACCES) return std::nullopt;
      return fmt::format(
          "this user has no permission to read {}; its owner can give it with `chmod -R go+rX {}`",
          path.string(), folder_.string());
    }
    if (!isTrusted(path, isFolder ? fs::file_type::directory : fs::file_type::regular)) {
      return fmt::format("{} is ignored, since anyone has permission to write it; run `chmod -R o-w {}`",
                         path.string(), folder_.string());
    }
  }
  return std::nullopt;
}

/// Other processes may be evicting too, so any file may vanish at any point.
std::uint64_t DiskCache::evict(const fs::path& newest) const {
  const fs::file_time_type now = fs::file_time_type::clock::now();
  std::vector<std::tuple<fs::file_time_type, std::uint64_t, fs::path>> entries;
  std::uint64_t total = 0;
  std::error_code error;
  std::error_code gone;
  for (fs::directory_iterator file(folder_, error), end; !error && file != end; file.increment(error)) {
    const fs::path& path = file->path();
    if (path.filename().string().find_first_not_of("0123456789abcdef") != kKeyLength) continue;
    fs::file_time_type used = file->last_write_time(gone);
    // A date in the future comes from another machine's clock, so the file counts as the oldest.
    if (used > now + kClockSkew) used = fs::file_time_type::min();
    if (path == newest) used = fs::file_time_type::max();
    const std::uint64_t bytes = file->file_size(gone);
    if (gone) continue;
    if (path.extension() == ".kernel") {
      entries.emplace_back(used, bytes, path);
      total += bytes;
    } else if (path.extension() == ".draft" && used < now - kAbandoned && used != fs::file_time_type::min()) {
      fs::remove(path, gone);
    }
  }
  if (total <= maxBytes_) return total;
  std::ranges::sort(entries);
  for (const auto& [used, bytes, path] : entries) {
    if (total <= maxBytes_ - maxBytes_ / kListingsToFill) break;
    fs::remove(path, gone);
    total -= bytes;
  }
  return total;
}

}  // namespace xorlane
