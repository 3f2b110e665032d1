// The handler through which XLA runs every operation. The custom call's one attribute is a StoredCall as
// JSON.
#include <map>
#include <mutex>

#include "bound_call.h"
#include "jit/fork.h"
#include "jit/json/stored_call.h"
#include "layout/fail.h"
#include "xla_ffi.h"

namespace xorlane::python {
namespace {

enum class Platform : std::uint8_t { cpu, cuda, rocm };

std::shared_ptr<const StoredCall> storedCallOf(std::string_view text) {
  constexpr std::size_t kMostCalls = 4096;
  static auto& mutex = *new ForkSafeMutex;
  static auto& known = *new std::map<std::string, std::shared_ptr<const StoredCall>, std::less<>>;
  {
    const std::shared_lock<std::shared_mutex> lock(mutex);
    if (const auto found = known.find(text); found != known.end()) return found->second;
  }
  auto call = std::make_shared<const StoredCall>(text);
  const std::scoped_lock lock(mutex);
  if (known.size() == kMostCalls) known.clear();
  return known.emplace(text, std::move(call)).first->second;
}

std::vector<TensorView> tensorsOf(const xla::CallFrame& frame) {
  std::vector<TensorView> tensors;
  tensors.reserve(frame.arguments.count + frame.results.count);
  for (const xla::Buffers* list : {&frame.arguments, &frame.results}) {
    for (const xla::Buffer* buffer : std::span(list->buffers, list->count)) {
      const auto* code = std::ranges::find(xla::kTypeCodes, buffer->type);
      if (code == xla::kTypeCodes.end()) fail("XLA's type {} is none of the library's", buffer->type);
      tensors.emplace_back(buffer->data, static_cast<DType>(code - xla::kTypeCodes.begin()),
                           Dims(buffer->dims, buffer->dims + buffer->rank));
    }
  }
  return tensors;
}

/// Returns null on success, or else an XLA error object.
template <Platform kPlatform>
void* handle(const xla::CallFrame* frame) noexcept {
  if (const auto* asked = static_cast<xla::MetadataExtension*>(frame->extension);
      asked != nullptr && asked->type == xla::kMetadataExtension) {
    // Some releases of XLA accept only their own version, and those with version 0.1 do not report it.
    const int minor = frame->api != nullptr ? frame->api->version.minor : 1;
    asked->metadata->version = {{}, 0, std::min(minor, xla::kNewestMinorVersion)};
    // XLA may capture the call in a CUDA graph. StoredCall::run says why that is safe.
    asked->metadata->traits = xla::kCommandBufferCompatible;
    return nullptr;
  }
  const xla::Api& api = *frame->api;
  xla::Question<void*> stream{{}, frame->context};
  xla::Question<std::int32_t> gpu{{}, frame->context, kCpu};
  if (kPlatform != Platform::cpu) {
    if (void* error = api.getStream(&stream)) return error;
    if (void* error = api.getOrdinal(&gpu)) return error;
  }
  try {
    if (frame->attributes.count != 1) fail("a call of xorlane's has one attribute");
    const xla::Text& text = *frame->attributes.values[0];
    storedCallOf({text.data, text.size})
        ->run(contextWithoutGil(gpu.answer, kPlatform == Platform::rocm), tensorsOf(*frame), stream.answer);
    return nullptr;
  } catch (const std::exception& error) {
    const bool isBadArgument = dynamic_cast<const ArgumentError*>(&error) != nullptr;
    xla::NewError made{{}, error.what(), isBadArgument ? xla::kInvalidArgument : xla::kInternalError};
    return api.createError(&made);
  }
}

template <Platform kPlatform>
nb::capsule handlerFor() {
  return {reinterpret_cast<void*>(handle<kPlatform>)};
}

}  // namespace

void bindXla(nb::module_& module) {
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["cpu"] = handlerFor<Platform::cpu>();
    handlers["CUDA"] = handlerFor<Platform::cuda>();
    handlers["ROCM"] = handlerFor<Platform::rocm>();
    return handlers;
  });
  module.def("stored_call", [](BoundCall& call) {
    // A warm-up then compiles the kernel that XLA will run.
    StoredCall::dropDependentLaunch(call.options.schedule);
    return StoredCall::textOf(call.variant().operation, call.arguments, call.options);
  });
}

}  // namespace xorlane::python
