#include "jit/backends/hip/hip_api.h"
#include "jit/backends/runtime_compiler.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// HIPRTC aborts the process on a target that it does not know. This checks the name first with comgr, the
/// library that HIPRTC compiles with.
void checkAmdTarget(const SharedLibrary& hiprtc, const std::string& name) {
  const SharedLibrary comgr(filesBeside(hiprtc.fileOf("hiprtcVersion"), "libamd_comgr.so"),
                            "HIPRTC needs libamd_comgr.so beside it. Install ROCm's comgr.");
  std::size_t count = 0;
  comgr.function<int(std::size_t*)>("amd_comgr_get_isa_count")(&count);
  for (std::size_t i = 0; i < count; ++i) {
    const char* isa = "";
    comgr.function<int(std::size_t, const char**)>("amd_comgr_get_isa_name")(i, &isa);
    if (std::string_view(isa).ends_with("--" + name)) return;
  }
  fail<UnavailableError>(
      "This HIPRTC does not know the target \"{}\". Check the name, or install a newer ROCm.", name);
}

}  // namespace

std::unique_ptr<Compiler> makeHiprtc(const Target& target) {
  const SharedLibrary library(
      gpu::hip::rocmNames("XORLANE_HIPRTC", "libhiprtc.so"),
      "HIPRTC was not found. Install ROCm 6.2 or later, and set ROCM_PATH, or XORLANE_HIPRTC to the path of "
      "libhiprtc.so, if the loader does not see it.");
  checkAmdTarget(library, target.name);
  return makeRuntimeCompiler(library, {.name = "HIPRTC",
                                       .prefix = "hiprtc",
                                       .binaryName = "Code",
                                       .options = {"--offload-arch=" + target.name, "-std=c++17", "-O3",
                                                   "-ffp-contract=off", "-fuse-cuid=none"},
                                       // A call that is not inlined would move register arrays to memory.
                                       .generatedOptions = {"-mllvm", "-amdgpu-early-inline-all=true",
                                                            "-mllvm", "-amdgpu-function-calls=false"}});
}

}  // namespace xorlane
