#include "jit/backends/hip/mock_driver.h"

#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <new>
#include <utility>

struct ihipModuleSymbol_t {
  std::string name;
  int gpu;
};
struct ihipModule_t {
  const char* image;  // Like ROCm 6.2, the mock keeps the caller's pointer.
  std::string copy;
  int gpu;
  std::list<ihipModuleSymbol_t> functions;
};

hip_mock::State& hip_mock::state() {
  static auto& only = *new State;
  return only;
}

namespace {

using hip_mock::state;

constexpr int kGpus = 2;
constexpr std::align_val_t kPage{1 << 21};
thread_local int currentGpu = 0;
thread_local hipStreamCaptureMode captureMode = hipStreamCaptureModeGlobal;

hipError_t answer(bool isValid = true) {
  ++state().calls;
  return isValid ? hipSuccess : hipErrorInvalidValue;
}
/// The result of a function that would invalidate a graph capture.
hipError_t answerUnsafe(bool isValid = true) {
  return answer(isValid &&
                (state().capturingStream == nullptr || captureMode == hipStreamCaptureModeRelaxed));
}

/// An ELF file ends with its section headers.
std::string copyElf(const char* image) {
  std::uint64_t offset = 0;
  std::uint16_t count = 0;
  std::memcpy(&offset, image + 0x28, sizeof(offset));
  std::memcpy(&count, image + 0x3c, sizeof(count));
  return {image, offset + 64 * count};
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hipError_t hipInit(unsigned flags) { return answer(flags == 0); }
hipError_t hipDrvGetErrorString(hipError_t /*error*/, const char** text) {
  *text = "invalid argument";
  return answer();
}
hipError_t hipGetDeviceCount(int* count) {
  *count = kGpus;
  return answer();
}
hipError_t hipGetDevice(int* gpu) {
  *gpu = currentGpu;
  return answer();
}
hipError_t hipSetDevice(int gpu) {
  currentGpu = gpu;
  return answer(gpu < kGpus);
}
hipError_t hipDeviceGetName(char* name, int size, hipDevice_t /*gpu*/) {
  std::strncpy(name, "AMD mock", size);
  return answer();
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*gpu*/) {
  *properties = {.gcnArchName = "gfx942:sramecc+:xnack-"};
  return answer();
}
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int /*gpu*/) {
  const std::map<hipDeviceAttribute_t, int> values{{hipDeviceAttributeWarpSize, 64},
                                                   {hipDeviceAttributeMultiprocessorCount, 304},
                                                   {hipDeviceAttributeMaxSharedMemoryPerBlock, 65536},
                                                   {hipDeviceAttributePageableMemoryAccess, 0}};
  *value = values.at(attribute);
  return answer();
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  *module =
      new ihipModule_t{static_cast<const char*>(image), copyElf(static_cast<const char*>(image)), currentGpu};
  ++state().loadedModules;
  return answerUnsafe((*module)->copy.find("amdgcn-amd-amdhsa--gfx942") != std::string::npos);
}
hipError_t hipModuleUnload(hipModule_t module) {
  if (copyElf(module->image) != module->copy) std::abort();
  delete module;
  --state().loadedModules;
  return answerUnsafe();
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = &module->functions.emplace_back(ihipModuleSymbol_t{name, module->gpu});
  return answer(module->copy.find(std::string(name) + ".kd") != std::string::npos);
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX, unsigned gridY, unsigned gridZ,
                                 unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                                 hipStream_t stream, void** parameters, void** extra) {
  const bool isValid =
      state().run && function->gpu == currentGpu && gridY * gridZ * blockY * blockZ == 1 && extra == nullptr;
  if (isValid) state().run({function->name, currentGpu, gridX, blockX, sharedBytes, stream, parameters});
  return answer(isValid);
}

hipError_t hipMalloc(void** memory, size_t bytes) {
  *memory = operator new(bytes, kPage);
  state().memory[static_cast<char*>(*memory)] = {bytes, currentGpu};
  return answer();
}
hipError_t hipFree(void* memory) {
  const bool isKnown = state().memory.erase(static_cast<char*>(memory)) == 1;
  operator delete(memory, kPage);
  return answer(isKnown);
}
hipError_t hipMemPoolCreate(hipMemPool_t* pool, const hipMemPoolProps* properties) {
  *pool = reinterpret_cast<hipMemPool_t>(&state());
  return answerUnsafe(properties->allocType == hipMemAllocationTypePinned &&
                      properties->handleTypes == hipMemHandleTypeNone &&
                      properties->location.type == hipMemLocationTypeDevice &&
                      properties->location.id == currentGpu);
}
hipError_t hipMemPoolSetAttribute(hipMemPool_t /*pool*/, hipMemPoolAttr attribute, void* /*value*/) {
  return answer(attribute == hipMemPoolAttrReleaseThreshold);
}
hipError_t hipMallocFromPoolAsync(void** memory, size_t bytes, hipMemPool_t pool, hipStream_t /*stream*/) {
  return pool != nullptr ? hipMalloc(memory, bytes) : answer(false);
}
hipError_t hipFreeAsync(void* memory, hipStream_t /*stream*/) { return hipFree(memory); }
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  std::memcpy(to, from, bytes);
  return answer(kind == hipMemcpyDefault);
}
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  *attributes = {.type = hipMemoryTypeUnregistered};
  for (const auto& [start, allocation] : state().memory) {
    if (address >= start && address < start + allocation.bytes)
      *attributes = {.type = hipMemoryTypeDevice, .device = allocation.gpu};
  }
  return answer();
}

hipError_t hipStreamSynchronize(hipStream_t /*stream*/) { return answer(); }
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  *status = stream == state().capturingStream ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return answer();
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, captureMode);
  return answer();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
