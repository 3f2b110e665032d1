// Your own kernel, compiled, cached and launched as the library's are.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "xorlane/context.h"

namespace xorlane {

struct KernelSource {
  /// The name of an `extern "C" __global__` function in `code`.
  std::string name;
  /// CUDA or HIP source, with no `#include`.
  std::string code;
  /// Source to put before `code`, such as `DeviceHeader::source()`.
  std::vector<std::string> headers;
  /// The threads in a block, which must be whole warps. Blocks and grids have one dim.
  int threads = 256;
  /// Shared memory in addition to what `code` declares as `__shared__`. `xl::sharedMemory()` points to it.
  int dynamicSharedBytes = 0;
  /// The name of `code` in the compiler's messages.
  std::string fileName = "kernel.cu";
};

namespace detail {

/// The part of a CustomKernel that does not depend on its parameter types.
class CustomKernelBase {
 protected:
  CustomKernelBase(const Context& context, const KernelSource& source,
                   std::span<const std::size_t> parameterSizes);
  void launch(std::int64_t blocks, Stream stream, void** parameters) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace detail

/// `Parameters` are the types of the kernel's parameters. The constructor compiles the kernel. It throws
/// CompileError if the code is wrong, or if the kernel's parameters do not have the sizes of `Parameters`.
template <class... Parameters>
class CustomKernel : private detail::CustomKernelBase {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));

 public:
  CustomKernel(const Context& context, const KernelSource& source)
      : CustomKernelBase(context, source,
                         std::array<std::size_t, sizeof...(Parameters)>{sizeof(Parameters)...}) {}

  void operator()(std::int64_t blocks, Stream stream, Parameters... parameters) const {
    std::array<void*, sizeof...(Parameters)> addresses{static_cast<void*>(&parameters)...};
    launch(blocks, stream, addresses.data());
  }
};

}  // namespace xorlane
