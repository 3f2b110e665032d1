// The Compiler for NVRTC and HIPRTC. HIPRTC copies NVRTC's interface, so one class drives both.
#pragma once

#include "jit/backends/backend.h"
#include "jit/system.h"

namespace xorlane {

/// What differs between the two compilers.
struct Dialect {
  std::string name;
  /// The start of each function's name: "nvrtc" or "hiprtc".
  std::string prefix;
  /// What the library calls the binary: "CUBIN" as in `nvrtcGetCUBIN`, or "Code" as in `hiprtcGetCode`.
  std::string binaryName;
  std::vector<std::string> options;
  /// Options only for generated kernels, because a CustomKernel may need what these disable.
  std::vector<std::string> generatedOptions;
  /// Options only for a CustomKernel.
  std::vector<std::string> customOptions;
  /// This replaces the first of the `generatedOptions` for a kernel that uses wgmma.
  std::string wgmmaOption;
  bool hasPtx = false;
};

std::unique_ptr<Compiler> makeRuntimeCompiler(const SharedLibrary& library, Dialect dialect);

/// The files beside a library whose names start with `prefix`.
std::vector<std::string> filesBeside(const std::filesystem::path& library, std::string_view prefix);

}  // namespace xorlane
