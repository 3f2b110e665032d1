#include "c/arguments.h"

#include "jit/call/dlpack.h"
#include "jit/json/text.h"

namespace xorlane::c {
namespace {

/// A spec has up to `kMaxOperands` each of operands, numbers and constants.
constexpr std::size_t kMostArguments = 3 * kMaxOperands;

/// A GPU's Context asks the driver where an address lies. The host back end cannot, so it checks the tensor's
/// device field.
void checkIsOnHost(const xorlane_tensor& tensor, std::string_view name) {
  const int type = tensor.device.device_type;
  if (tensor.data != nullptr && (type == dlpack::kCuda || type == dlpack::kRocm))
    fail("`{}` is on a GPU, but the context is the host's", name);
}

}  // namespace

void checkFlags(std::uint32_t flags, std::uint32_t known) {
  if ((flags & ~known) != 0) {
    fail("`flags` has the bits {:#x}, which version {}.{} of the interface does not know", flags & ~known,
         XORLANE_ABI_MAJOR, XORLANE_ABI_MINOR);
  }
}

TensorView viewOf(const xorlane_tensor& tensor, std::string_view name) {
  const auto& [code, bits, lanes] = tensor.dtype;
  const std::optional<DType> type = dlpack::typeOf(code, bits, lanes);
  if (!type) {
    fail(
        "`{}` has the type code {} with {} bits and {} lanes, which is none of the library's; lanes are "
        "always 1",
        name, code, bits, lanes);
  }
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank)
    fail("`{}` has {} dims, but may have 0 to {}", name, tensor.ndim, kMaxRank);
  if (tensor.ndim > 0 && tensor.shape == nullptr)
    fail("`{}` has {} dims, but its shape is NULL", name, tensor.ndim);
  const auto dimsOf = [&](const std::int64_t* first) {
    return first != nullptr ? Dims(first, first + tensor.ndim) : Dims();
  };
  try {
    return dlpack::viewOf(
        tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr, *type,
        dimsOf(tensor.shape), dimsOf(tensor.strides));
  } catch (const ArgumentError& error) {
    fail("`{}`: {}", name, error.what());
  }
}

CallOptions optionsOf(const xorlane_call& call) {
  checkFlags(call.flags, XORLANE_CALL_ALL_AXES | XORLANE_CALL_BATCH_INVARIANT | XORLANE_CALL_ANY_LENGTH |
                             XORLANE_CALL_DEPENDENT_LAUNCH);
  const auto has = [&](std::uint32_t flag) { return (call.flags & flag) != 0; };
  CallOptions options{.batchInvariant = has(XORLANE_CALL_BATCH_INVARIANT)};
  if (has(XORLANE_CALL_ALL_AXES)) {
    if (call.axis_count > 0) fail("a call takes `axes` or XORLANE_CALL_ALL_AXES, not both");
    options.axes = kAllAxes;
  } else if (call.axis_count > 0) {
    if (call.axis_count > kMaxRank) fail("`axis_count` is {}; the most is {}", call.axis_count, kMaxRank);
    options.axes = Axes(&required(call.axes, "axes"), call.axes + call.axis_count);
  } else if (call.axes != nullptr) {
    fail("the call has `axes`, but its `axis_count` is 0");
  }
  if (call.schedule != nullptr) options.schedule = scheduleFromJson(call.schedule);
  if (has(XORLANE_CALL_ANY_LENGTH)) options.schedule.fit = Fit::anyLength;
  options.schedule.dependentLaunch |= has(XORLANE_CALL_DEPENDENT_LAUNCH);
  return options;
}

Arguments argumentsOf(const xorlane_argument* arguments, std::size_t count, bool isOnHost) {
  if (count > kMostArguments)
    fail("the call has {} arguments; no operation takes over {}", count, kMostArguments);
  if (count > 0) required(arguments, "arguments");
  thread_local std::vector<TensorView> views;
  thread_local std::vector<Argument> converted;
  views.clear();
  views.reserve(count);
  converted.clear();
  for (const auto& [name, kind, tensor, real, integer] : std::span(arguments, count)) {
    if (name == nullptr) fail("argument {} has no name", converted.size());
    if (kind == XORLANE_ARGUMENT_REAL) {
      converted.emplace_back(name, real);
    } else if (kind == XORLANE_ARGUMENT_INTEGER) {
      converted.emplace_back(name, integer);
    } else if (kind != XORLANE_ARGUMENT_TENSOR) {
      fail("`{}` has the kind {}, which is no XORLANE_ARGUMENT_ constant", name, kind);
    } else if (tensor != nullptr) {
      if (isOnHost) checkIsOnHost(*tensor, name);
      converted.emplace_back(name, views.emplace_back(viewOf(*tensor, name)));
    } else if (real != 0 || integer != 0) {
      fail("`{}` has a number, but its `kind` says that it is a tensor", name);
    } else {
      converted.emplace_back(name, std::optional<TensorView>());
    }
  }
  return converted;
}

}  // namespace xorlane::c
