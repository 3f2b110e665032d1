#include "jit/backends/cuda/cuda_api.h"
#include "jit/backends/hip/hip_api.h"
#include "layout/fail.h"

namespace xorlane::gpu {
namespace {

template <class Api>
Api start(const Library& library, std::string_view what, std::string_view remedy) {
  const Api api{{library}};
  if (const Result result = api.init.unchecked(0); result != 0) {
    fail<UnavailableError>("{} did not start: {}. {}", what, library.describe(result), remedy);
  }
  return api;
}

}  // namespace

const char* Library::describe(Result result) const {
  const char* text = nullptr;
  errorString(result, &text);
  return text != nullptr ? text : "an unknown error";
}

void Library::throwError(const char* function, Result result) const {
  fail<DriverError>("{} failed: {} (error {})", function, describe(result), result);
}

const cuda::Api& cuda::api() {
  static const auto kApi = start<Api>(
      {{{"libcuda.so.1"}, "No NVIDIA driver was found. Install one for CUDA 12 or later."}, Vendor::nvidia},
      "The NVIDIA driver", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
  return kApi;
}

std::vector<std::string> hip::rocmNames(const char* variable, const std::string& library) {
  const std::string home = environment("ROCM_PATH").value_or("/opt/rocm");
  // The last name, without a version, is the one in PyTorch's wheels.
  return libraryNames(variable, {library + ".7", library + ".6", home + "/lib/" + library, library});
}

const hip::Api& hip::api() {
  static const auto kApi = start<Api>({{rocmNames("XORLANE_HIP", "libamdhip64.so"),
                                        "No HIP runtime was found. Install ROCm 6 or 7, and set ROCM_PATH, "
                                        "or XORLANE_HIP to the path of libamdhip64.so, if "
                                        "the loader does not see it."},
                                       Vendor::amd},
                                      "The HIP runtime", "Check rocminfo and HIP_VISIBLE_DEVICES.");
  return kApi;
}

}  // namespace xorlane::gpu
