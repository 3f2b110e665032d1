#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace xorlane {

/// The 128-bit XXH3 hash of `bytes`, in hexadecimal. Stored cache entries and bundles hold these hashes, so
/// the function must not change.
std::string hashOf(std::string_view bytes);

/// Stores compiled binaries, one file for each key. The cache never fails a call: whatever goes wrong counts
/// as a miss.
///
/// A file has one line, "xorlane-kernel <version> <key> <hash of the binary>", and then the binary. It is
/// written under a temporary name and renamed, so readers need no lock and never see part of a file.
class DiskCache {
 public:
  /// With an empty path, the cache stores nothing.
  DiskCache(std::filesystem::path folder, std::uint64_t maxBytes)
      : folder_(std::move(folder)), maxBytes_(maxBytes) {}
  static std::filesystem::path defaultFolder();
  static std::uint64_t defaultMaxBytes();

  std::optional<std::string> find(const std::string& key) const;
  /// Returns whether the binary was stored.
  bool store(const std::string& key, const std::string& binary) const;
  /// Returns the reason if the folder, or its entry for `key`, exists but has the wrong permissions.
  std::optional<std::string> whyUnusable(const std::string& key = "") const;

 private:
  /// If the folder is over its limit, deletes the entries that were used longest ago. Returns the bytes that
  /// remain.
  std::uint64_t evict(const std::filesystem::path& newest) const;

  std::filesystem::path folder_;
  std::uint64_t maxBytes_;
  /// The bytes that may be stored before the folder is listed again.
  mutable std::atomic<std::int64_t> bytesUntilListing_ = 0;
};

}  // namespace xorlane
