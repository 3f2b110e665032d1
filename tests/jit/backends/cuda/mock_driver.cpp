#include "jit/backends/cuda/mock_driver.h"

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

cuda_mock::State& cuda_mock::state() {
  static auto& only = *new State;
  return only;
}

namespace {

using cuda_mock::state;

/// The handle of the primary context. A green context has the handle of its stream.
CUcontext primary() { return reinterpret_cast<CUcontext>(&state()); }
thread_local CUcontext current = nullptr;
thread_local CUcontext outer = nullptr;

template <class T>
CUresult answer(T* to, T value) {
  *to = value;
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr* memory, size_t bytes) {
  ++state().allocations;
  return answer<CUdeviceptr>(memory, reinterpret_cast<std::uintptr_t>(std::malloc(bytes)));
}

CUresult release(CUdeviceptr memory) {
  --state().allocations;
  std::free(reinterpret_cast<void*>(memory));  // NOLINT(performance-no-int-to-ptr)
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult openHandle(Handle* handle) {
  ++state().handles;
  return answer(handle, reinterpret_cast<Handle>(&state().handles));
}
CUresult closeHandle() { return answer(&state().handles, state().handles - 1); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "refused"); }
CUresult cuDriverGetVersion(int* version) { return answer(version, state().driverVersion); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "%s", state().name);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  std::map<CUdevice_attribute, int> values{
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, state().multiprocessors},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, state().architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, state().architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, state().architecture >= 90 ? 1 : 0}};
  return answer(value, values[attribute]);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return answer(context, primary()); }
CUresult cuCtxGetCurrent(CUcontext* context) { return answer(context, current); }
CUresult cuCtxGetDevice(CUdevice* gpu) {
  return current != nullptr ? answer(gpu, 0) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuCtxPushCurrent(CUcontext context) { return answer(&outer, std::exchange(current, context)); }
CUresult cuCtxPopCurrent(CUcontext* context) {
  return answer(context, std::exchange(current, std::exchange(outer, nullptr)));
}
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return answer<unsigned long long>(id, reinterpret_cast<std::uintptr_t>(context));
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return answer(context,
                state().greenStreams.contains(stream) ? reinterpret_cast<CUcontext>(stream) : primary());
}
CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction, const CUlaunchConfig*) {
  return answer(size, current == primary() ? 16 : state().greenStreams.at(current));
}

CUresult cuLibraryLoadData(CUlibrary*, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*, void**,
                           unsigned) {
  return CUDA_SUCCESS;
}
CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }
CUresult cuLibraryGetKernel(CUkernel*, CUlibrary, const char*) { return CUDA_SUCCESS; }
CUresult cuKernelGetFunction(CUfunction*, CUkernel) { return CUDA_SUCCESS; }
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) { return CUDA_SUCCESS; }
CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return answer(&state().blocks, blocks);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig*, CUfunction, void**, void**) { return CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) { return allocate(memory, bytes); }
CUresult cuMemFree(CUdeviceptr memory) { return release(memory); }
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) {
  return state().hasPools ? answer(pool, reinterpret_cast<CUmemoryPool>(&state())) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* memory, size_t bytes, CUmemoryPool, CUstream) {
  return state().hasPools ? allocate(memory, bytes) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream) {
  return state().hasPools ? release(memory) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemcpy(CUdeviceptr, CUdeviceptr, size_t) { return CUDA_SUCCESS; }
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void**, CUdeviceptr) { return CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream) { return answer(&state().waits, state().waits + 1); }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned) { return openHandle(stream); }
CUresult cuStreamDestroy(CUstream) { return closeHandle(); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return openHandle(&stream); }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { return closeHandle(), openHandle(graph); }
CUresult cuGraphDestroy(CUgraph) { return closeHandle(); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph, unsigned long long) {
  return openHandle(ready);
}
CUresult cuGraphExecDestroy(CUgraphExec) { return closeHandle(); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return answer(&state().replays, state().replays + 1); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
