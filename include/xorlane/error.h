// The exceptions that xorlane throws. The class gives the kind of problem, and the message names the cause.
#pragma once

#include <stdexcept>
#include <string>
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
      : Error(compiler + " could not compile the kernel:\n" + log),
        log_(std::move(log)),
        source_(std::move(source)) {}

  const std::string& log() const { return log_; }
  const std::string& source() const { return source_; }

 private:
  std::string log_;
  std::string source_;
};

}  // namespace xorlane
