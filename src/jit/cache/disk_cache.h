#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace xorlane {

/// 128 bits of xxHash, in hexadecimal.
std::string hashOf(std::string_view bytes);

/// Binaries by key, a file each. It never fails a call: whatever goes wrong is a miss.
///
/// A file is one line, "xorlane-kernel <version> <key> <hash of the binary>", and then the binary. It appears
/// by rename, so readers need no lock and never see part of one.
class DiskCache {
 public:
  /// An empty path keeps nothing.
  DiskCache(std::filesystem::path folder, std::uint64_t maxBytes)
      : folder_(std::move(folder)), maxBytes_(maxBytes) {}
  static std::filesystem::path defaultFolder();
  static std::uint64_t defaultMaxBytes();

  std::optional<std::string> find(const std::string& key) const;
  /// Returns whether it could.
  bool store(const std::string& key, const std::string& binary) const;
  /// Why the folder, or that entry in it, is there but cannot be used.
  std::optional<std::string> objection(const std::string& key = "") const;

 private:
  /// Returns the bytes that stay.
  std::uint64_t evict(const std::filesystem::path& newest) const;

  std::filesystem::path folder_;
  std::uint64_t maxBytes_;
  /// The bytes that may be stored before the folder is listed again.
  mutable std::atomic<std::int64_t> allowance_ = 0;
};

}  // namespace xorlane
