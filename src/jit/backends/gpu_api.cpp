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

const hip::Api& hip::api() {
  static const auto kApi = start<Api>(
      {{libraryNames("XORLANE_HIP", {"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so"}),
        "No HIP runtime was found. Install ROCm 6 or 7, and set XORLANE_HIP to the path of libamdhip64.so if "
        "the loader does not see it."},
       Vendor::amd},
      "The HIP runtime", "Check rocminfo and HIP_VISIBLE_DEVICES.");
  return kApi;
}

}  // namespace xorlane::gpu
