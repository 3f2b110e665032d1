// The parts of the CUDA driver API and of HIP that xorlane uses, declared here so that building needs no
// toolkit. HIP copies most of CUDA's interface, and the shared part is declared once.
// tests/jit/backends/declarations_test.cpp checks the declarations against the vendors' headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "jit/system.h"
#include "xorlane/target.h"

namespace xorlane::gpu {

using Result = int;
using Handle = void*;

struct Library {
  SharedLibrary shared;
  Vendor vendor;
  Result (*errorString)(Result, const char**) = shared.function<Result(Result, const char**)>(
      vendor == Vendor::amd ? "hipDrvGetErrorString" : "cuGetErrorString");

  const char* describe(Result result) const;
  [[noreturn]] void throwError(const char* function, Result result) const;
};

/// A driver function. Calling it throws DriverError on failure, and `unchecked` returns the error code.
template <class... Arguments>
struct Function {
  Function(const Library& owner, const char* cudaName, const char* hipName)
      : Function(owner, owner.vendor == Vendor::amd ? hipName : cudaName) {}
  Function(const Library& owner, const char* symbol)
      : library(owner), name(symbol), unchecked(owner.shared.function<Result(Arguments...)>(symbol)) {}

  void operator()(Arguments... arguments) const {
    if (const Result result = unchecked(arguments...); result != 0) library.throwError(name, result);
  }

  Library library;
  const char* name;
  Result (*unchecked)(Arguments...);
};

inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr Result kNotSupported = 801;
inline constexpr int kRelaxedCapture = 2;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr int kMemoryTypeDevice = 2;

/// `CUmemPoolProps` and `hipMemPoolProps`, set up for pinned memory on a device.
struct PoolProperties {
  int allocationType = 1;
  int handleTypes = 0;
  int locationType = 1;
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};

/// Symbols are named with their versions, which fixes their signatures under any later driver.
struct CommonApi {
  Library library;
  Function<unsigned> init{library, "cuInit", "hipInit"};
  Function<int*> deviceCount{library, "cuDeviceGetCount", "hipGetDeviceCount"};
  Function<char*, int, int> deviceName{library, "cuDeviceGetName", "hipDeviceGetName"};
  Function<Handle*, Handle, const char*> getKernel{library, "cuLibraryGetKernel", "hipModuleGetFunction"};
  Function<Handle> unload{library, "cuLibraryUnload", "hipModuleUnload"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**,
           void**>
      launch{library, "cuLaunchKernel", "hipModuleLaunchKernel"};
  Function<void**, std::size_t> allocate{library, "cuMemAlloc_v2", "hipMalloc"};
  Function<void*> free{library, "cuMemFree_v2", "hipFree"};
  Function<Handle*, const PoolProperties*> createPool{library, "cuMemPoolCreate", "hipMemPoolCreate"};
  Function<Handle, int, void*> setPoolAttribute{library, "cuMemPoolSetAttribute", "hipMemPoolSetAttribute"};
  Function<void**, std::size_t, Handle, Handle> allocateAsync{library, "cuMemAllocFromPoolAsync",
                                                              "hipMallocFromPoolAsync"};
  Function<void*, Handle> freeAsync{library, "cuMemFreeAsync", "hipFreeAsync"};
  Function<int*> exchangeCaptureMode{library, "cuThreadExchangeStreamCaptureMode",
                                     "hipThreadExchangeStreamCaptureMode"};
  Function<Handle, int*> isCapturing{library, "cuStreamIsCapturing", "hipStreamIsCapturing"};
  Function<Handle> synchronize{library, "cuStreamSynchronize", "hipStreamSynchronize"};
};

inline constexpr unsigned kNoDestructorSync = 1;
inline constexpr unsigned kMoveReferences = 1;

/// Graph user objects, which tie the lifetime of some memory to that of a graph.
struct UserObjectApi {
  Library library;
  Function<Handle, int*, std::uint64_t*, Handle*, const Handle**, std::size_t*> captureInfo{
      library, "cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2"};
  Function<Handle*, void*, void (*)(void*), unsigned, unsigned> create{library, "cuUserObjectCreate",
                                                                       "hipUserObjectCreate"};
  Function<Handle, Handle, unsigned, unsigned> retain{library, "cuGraphRetainUserObject",
                                                      "hipGraphRetainUserObject"};
};

/// Graph capture and replay, which only the tuner's timing needs.
struct GraphApi {
  Library library;
  Function<Handle*, unsigned> createStream{library, "cuStreamCreate", "hipStreamCreateWithFlags"};
  Function<Handle> destroyStream{library, "cuStreamDestroy_v2", "hipStreamDestroy"};
  Function<Handle, int> beginCapture{library, "cuStreamBeginCapture_v2", "hipStreamBeginCapture"};
  Function<Handle, Handle*> endCapture{library, "cuStreamEndCapture", "hipStreamEndCapture"};
  Function<Handle> destroyGraph{library, "cuGraphDestroy", "hipGraphDestroy"};
  Function<Handle*, Handle, unsigned long long> instantiate{library, "cuGraphInstantiateWithFlags",
                                                            "hipGraphInstantiateWithFlags"};
  Function<Handle> destroyInstance{library, "cuGraphExecDestroy", "hipGraphExecDestroy"};
  Function<Handle, Handle> launch{library, "cuGraphLaunch", "hipGraphLaunch"};
};

}  // namespace xorlane::gpu
