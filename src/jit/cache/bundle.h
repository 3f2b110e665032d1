// Compiled kernels in one file, which needs no compiler to be used. docs/bundles.md has the format.
#pragma once

#include <filesystem>
#include <map>

#include "jit/backends/backend.h"
#include "jit/cache/kernel_record.h"
#include "jit/tuning/table.h"

namespace xorlane {

class Bundle {
 public:
  /// What its kernels were made for, and with.
  struct Origin {
    Target target;
    bool isHost = false;
    std::string compiler;
    /// Sources are generated again to find their kernels, so they need the same schedules.
    std::vector<TunedSchedule> schedules;
  };

  Bundle(Origin origin, std::vector<KernelRecord> records);
  /// Throws ArgumentError, with the cause, unless the file is a whole bundle.
  static Bundle read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;

  void add(const std::string& source, std::string binary);
  /// Null if it has no binary for that source.
  const std::string* find(const std::string& source) const;

  const Origin& origin() const { return origin_; }
  /// What its kernels were compiled for. They serve only for messages, and a bundle may have none.
  std::span<const KernelRecord> records() const { return records_; }
  /// Throws unless its kernels can run there. `device` is null for an offline Context.
  void checkFits(const Target& target, const Device* device) const;
  /// What to do about a kernel that it lacks.
  std::string remedy() const;

 private:
  Origin origin_;
  std::vector<KernelRecord> records_;
  std::string build_;
  std::filesystem::path file_;
  /// By the hash of their source.
  std::map<std::string, std::string> binaries_;
};

}  // namespace xorlane
