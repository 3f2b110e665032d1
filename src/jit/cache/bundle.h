// A bundle is one file of compiled kernels, which a Context can run with no compiler. docs/bundles.md has the
// format.
#pragma once

#include <filesystem>
#include <map>

#include "jit/backends/backend.h"
#include "jit/cache/kernel_record.h"
#include "jit/tuning/table.h"

namespace xorlane {

class Bundle {
 public:
  /// What the kernels were compiled for, and with which compiler.
  struct Origin {
    Target target;
    bool isHost = false;
    std::string compiler;
    /// A Context finds a bundled kernel by generating its source again, so it needs the same tuned schedules.
    std::vector<TunedSchedule> schedules;
  };

  Bundle(Origin origin, std::vector<KernelRecord> records);
  /// Throws ArgumentError, with the cause, unless the file is a whole bundle.
  static Bundle read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;

  void add(const std::string& source, std::string binary);
  /// Returns null if the bundle has no binary for that source.
  const std::string* find(const std::string& source) const;

  const Origin& origin() const { return origin_; }
  /// The calls that the kernels were compiled for. Only error messages use them, and a bundle may have none.
  std::span<const KernelRecord> records() const { return records_; }
  /// Throws unless the kernels can run on that target and device. `device` is null for an offline Context.
  void checkFits(const Target& target, const Device* device) const;
  /// Advice for the user when the bundle lacks a kernel.
  std::string remedy() const;

 private:
  Origin origin_;
  std::vector<KernelRecord> records_;
  std::string build_;
  std::filesystem::path file_;
  /// The binaries, by the hash of their source.
  std::map<std::string, std::string> binaries_;
};

}  // namespace xorlane
