// NVRTC and HIPRTC. The second copies the first's interface, so one class drives both.
#pragma once

#include "jit/backends/backend.h"
#include "jit/system.h"

namespace xorlane {

struct Dialect {
  std::string name;
  std::string prefix;
  std::string binaryName;
  std::vector<std::string> options;
  /// Only for generated kernels: a CustomKernel may need what these take away.
  std::vector<std::string> leanOptions;
  /// Only for a CustomKernel.
  std::vector<std::string> customOptions;
  bool hasPtx = false;
};

std::unique_ptr<Compiler> makeRuntimeCompiler(const SharedLibrary& library, Dialect dialect);

/// The files beside a library whose names start with `prefix`.
std::vector<std::string> filesBeside(const std::filesystem::path& library, std::string_view prefix);

}  // namespace xorlane
