// The functions of xorlane.h. They work on any Operation and know none by name. No exception leaves them.
#include "c/arguments.h"
#include "jit/call/dlpack.h"
#include "jit/json/text.h"
#include "jit/runtime.h"
#include "xorlane/products.h"
#include "xorlane/segments.h"

struct xorlane_context {
  xorlane::Context context;
  std::string name = context.name();
};

struct xorlane_operation {
  xorlane::Operation operation;
  bool isBuiltIn = false;
  std::string spec = xorlane::signatureAsJson(operation.definition());
};

struct xorlane_plan {
  xorlane::Plan plan;
  bool isOnHost;
};

namespace {

using namespace xorlane;
using c::required;

thread_local std::string lastError;

/// Runs `work`, and turns any exception into a status and this thread's last error.
xorlane_status guarded(const auto& work) noexcept {
  const auto failed = [](xorlane_status status, const char* message) noexcept {
    try {
      lastError = message;
    } catch (const std::bad_alloc&) {
      lastError.clear();
    }
    return status;
  };
  try {
    work();
    return XORLANE_OK;
  } catch (const ArgumentError& error) {
    return failed(XORLANE_ERROR_ARGUMENT, error.what());
  } catch (const UnavailableError& error) {
    return failed(XORLANE_ERROR_UNAVAILABLE, error.what());
  } catch (const DriverError& error) {
    return failed(XORLANE_ERROR_DRIVER, error.what());
  } catch (const FrozenError& error) {
    return failed(XORLANE_ERROR_FROZEN, error.what());
  } catch (const CompileError& error) {
    return failed(XORLANE_ERROR_COMPILE, error.what());
  } catch (const std::bad_alloc&) {
    return failed(XORLANE_ERROR_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(XORLANE_ERROR_OTHER, error.what());
  }
}

/// Sets `*handle` to the result of `make`, or to null if that fails.
template <class Handle>
xorlane_status give(Handle** handle, std::string_view name, const auto& make) noexcept {
  return guarded([&] {
    required(handle, name) = nullptr;
    *handle = make();
  });
}

const Context& contextOf(const xorlane_context* context) { return required(context, "context").context; }
const Device& deviceOf(const xorlane_context* context) { return runtimeOf(contextOf(context)).device(); }

Context openContext(const xorlane_context_options& given) {
  c::checkFlags(given.flags, XORLANE_CONTEXT_HOST | XORLANE_CONTEXT_OFFLINE);
  const auto pathOf = [](const char* text) {
    return text != nullptr ? std::optional<std::filesystem::path>(text) : std::nullopt;
  };
  const ContextOptions options{.device = given.gpu != -1 ? std::optional(given.gpu) : std::nullopt,
                               .cacheDir = pathOf(given.cache_dir),
                               .bundle = pathOf(given.bundle),
                               .tuning = pathOf(given.tuning)};
  std::optional<Target> target;
  if (given.target != nullptr) target = Target::parse(given.target);
  if (given.multiprocessors != 0) {
    if (!target) fail("`multiprocessors` describes a `target`, and none is given");
    target->multiprocessors = given.multiprocessors;
  }
  switch (given.flags) {
    case 0:
      if (target)
        fail("a GPU has its own `target`; that is for XORLANE_CONTEXT_HOST or XORLANE_CONTEXT_OFFLINE");
      return Context(options);
    case XORLANE_CONTEXT_HOST: return Context::host(target, options);
    case XORLANE_CONTEXT_OFFLINE:
      if (!target) fail("an offline context needs a `target`, such as \"sm_90\"");
      return Context::offline(*target, options);
    default: fail("a context is the host's or offline, not both");
  }
}

const std::vector<xorlane_operation>& builtIns() {
  static const auto& all = *[] {
    auto* handles = new std::vector<xorlane_operation>;
    for (const Operation& operation : builtInOperations()) handles->push_back({operation, true});
    return handles;
  }();
  return all;
}

Plan planOf(const Context& context, const xorlane_call* given) {
  const xorlane_call& call = required(given, "call");
  return required(call.operation, "operation")
      .operation.plan(context, c::argumentsOf(call.arguments, call.argument_count, false),
                      c::optionsOf(call));
}

}  // namespace

const char* xorlane_last_error() { return lastError.c_str(); }

const char* xorlane_version() { return XORLANE_VERSION; }

void xorlane_abi_version(int32_t* major, int32_t* minor) {
  if (major != nullptr) *major = XORLANE_ABI_MAJOR;
  if (minor != nullptr) *minor = XORLANE_ABI_MINOR;
}

xorlane_status xorlane_context_create(const xorlane_context_options* options, xorlane_context** context) {
  return give(context, "context", [&] {
    return new xorlane_context{openContext(options != nullptr ? *options : xorlane_context_options{})};
  });
}

void xorlane_context_destroy(xorlane_context* context) { delete context; }

const char* xorlane_context_name(const xorlane_context* context) {
  return context != nullptr ? context->name.c_str() : "";
}

xorlane_status xorlane_context_device(const xorlane_context* context, int32_t* device_type,
                                      int32_t* device_id) {
  return guarded([&] {
    const Device& device = deviceOf(context);
    required(device_type, "device_type") = device.isHost()                         ? dlpack::kCpu
                                           : device.target().vendor == Vendor::amd ? dlpack::kRocm
                                                                                   : dlpack::kCuda;
    required(device_id, "device_id") = device.ordinal();
  });
}

xorlane_status xorlane_freeze(const xorlane_context* context, int32_t frozen) {
  return guarded([&] { contextOf(context).freeze(frozen != 0); });
}

xorlane_status xorlane_synchronize(const xorlane_context* context, void* stream) {
  return guarded([&] { contextOf(context).synchronize(stream); });
}

xorlane_status xorlane_allocate(const xorlane_context* context, size_t bytes, void** memory) {
  return give(memory, "memory", [&] {
    if (!std::in_range<std::ptrdiff_t>(bytes)) throw std::bad_alloc();
    return bytes > 0 ? deviceOf(context).allocate(bytes) : nullptr;
  });
}

void xorlane_free(const xorlane_context* context, void* memory) {
  if (memory != nullptr) guarded([&] { deviceOf(context).release(memory); });
}

xorlane_status xorlane_copy(const xorlane_context* context, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    if (bytes > 0 && (to == nullptr || from == nullptr)) fail("`{}` is NULL", to == nullptr ? "to" : "from");
    if (bytes > 0) deviceOf(context).copy(to, from, bytes);
  });
}

xorlane_status xorlane_operation_find(const char* name, const xorlane_operation** operation) {
  return give(operation, "operation", [&] {
    const Operation& found = builtInOperation(&required(name, "name"));
    if (found.spec().name.ends_with("OfProducts"))
      fail("{} comes from xorlane_operation_of_products", found.spec().name);
    if (found.spec().name.ends_with("OfSegments"))
      fail("{} comes from xorlane_operation_of_segments", found.spec().name);
    return &builtIns()[&found - builtInOperations().data()];
  });
}

const xorlane_operation* xorlane_operation_at(size_t index) {
  const xorlane_operation* found = nullptr;
  guarded([&] { found = index < builtIns().size() ? &builtIns()[index] : nullptr; });
  return found;
}

xorlane_status xorlane_operation_create(const char* spec, const char* code, xorlane_operation** operation) {
  return give(operation, "operation", [&] {
    OperationSpec read = specFromJson(&required(spec, "spec"));
    if (code != nullptr && !read.code.empty()) fail("the body is given twice: in the spec, and as `code`");
    if (code != nullptr) read.code = code;
    return new xorlane_operation{Operation(std::move(read))};
  });
}

xorlane_status xorlane_operation_of_products(const xorlane_operation* operation,
                                             xorlane_operation** derived) {
  return give(derived, "derived",
              [&] { return new xorlane_operation{ofProducts(required(operation, "operation").operation)}; });
}

xorlane_status xorlane_operation_of_segments(const xorlane_operation* operation,
                                             xorlane_operation** derived) {
  return give(derived, "derived",
              [&] { return new xorlane_operation{ofSegments(required(operation, "operation").operation)}; });
}

void xorlane_operation_destroy(xorlane_operation* operation) {
  if (operation != nullptr && !operation->isBuiltIn) delete operation;
}

const char* xorlane_operation_name(const xorlane_operation* operation) {
  return operation != nullptr ? operation->operation.spec().name.c_str() : "";
}

const char* xorlane_operation_spec(const xorlane_operation* operation) {
  return operation != nullptr ? operation->spec.c_str() : "";
}

xorlane_status xorlane_run(const xorlane_context* context, const xorlane_call* call, void* stream) {
  return guarded([&] {
    const Context& own = contextOf(context);
    CallOptions options = c::optionsOf(required(call, "call"));
    options.stream = stream;
    required(call->operation, "operation")
        .operation(own, c::argumentsOf(call->arguments, call->argument_count, own.isHost()), options);
  });
}

xorlane_status xorlane_warm_up(const xorlane_context* context, const xorlane_call* const* calls, size_t count,
                               const char* bundle) {
  const auto rehearseAll = [&](const Context& rehearsal) {
    if (count > 0) required(calls, "calls");
    for (size_t i = 0; i < count; ++i) {
      try {
        planOf(rehearsal, calls[i]);
      } catch (const ArgumentError& error) {
        fail("calls[{}]: {}", i, error.what());
      }
    }
  };
  return guarded([&] {
    bundle != nullptr ? contextOf(context).writeBundle(bundle, rehearseAll)
                      : contextOf(context).warmUp(rehearseAll);
  });
}

xorlane_status xorlane_plan_create(const xorlane_context* context, const xorlane_call* call,
                                   xorlane_plan** plan) {
  return give(plan, "plan", [&] {
    return new xorlane_plan{planOf(contextOf(context), call), contextOf(context).isHost()};
  });
}

void xorlane_plan_destroy(xorlane_plan* plan) { delete plan; }

xorlane_status xorlane_plan_run(const xorlane_plan* plan, const xorlane_argument* arguments, size_t count,
                                void* stream, void* scratch, size_t scratch_bytes) {
  return guarded([&] {
    const auto& [own, isOnHost] = required(plan, "plan");
    own.run(c::argumentsOf(arguments, count, isOnHost), stream,
            {static_cast<std::byte*>(scratch), scratch_bytes});
  });
}

xorlane_status xorlane_plan_scratch_bytes(const xorlane_plan* plan, const xorlane_tensor* input,
                                          size_t* bytes) {
  return guarded([&] {
    required(bytes, "bytes") =
        required(plan, "plan").plan.scratchBytes(c::viewOf(required(input, "input"), "input"));
  });
}

const char* xorlane_plan_explain(const xorlane_plan* plan) {
  return plan != nullptr ? plan->plan.explain().c_str() : "";
}
