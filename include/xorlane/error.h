// The exceptions that xorlane throws. The class gives the kind of problem, and the message names the cause.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace xorlane {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A caller's mistake. Nothing was launched or written.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A driver, a device or a compiler is missing. The message says what to install.
class UnavailableError : public Error {
 public:
  using Error::Error;
};

/// The GPU driver refused a call, or the host back end caught a kernel breaking the GPU's rules.
class DriverError : public Error {
 public:
  using Error::Error;
};

/// A frozen Context would have had to compile. Nothing was launched or written.
class FrozenError : public Error {
 public:
  using Error::Error;
};

/// A compiler rejected a kernel.
class CompileError : public Error {
 public:
  CompileError(const std::string& compiler, std::string log, std::string source)
      : Error(compiler + " could not compile the kernel:\n" + withShortLines(log)),
        log_(std::move(log)),
        source_(std::move(source)) {}

  const std::string& log() const { return log_; }
  const std::string& source() const { return source_; }

 private:
  /// A trace of template instantiations can spell out a type in a megabyte, which would bury the cause. So
  /// the message keeps only the two ends of a long line. `log()` has all of it.
  static std::string withShortLines(std::string_view log) {
    constexpr std::size_t kEnd = 400;
    std::string shortened;
    while (!log.empty()) {
      const std::string_view line = log.substr(0, std::min(log.find('\n'), log.size() - 1) + 1);
      log.remove_prefix(line.size());
      if (line.size() <= 3 * kEnd) {
        shortened += line;
      } else {
        shortened.append(line.substr(0, kEnd)).append(" ... ").append(line.substr(line.size() - kEnd));
      }
    }
    return shortened;
  }

  std::string log_;
  std::string source_;
};

}  // namespace xorlane
