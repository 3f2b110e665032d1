// Checks the structs of a C caller, and converts them to the library's C++ types.
#pragma once

#include <vector>

#include "layout/fail.h"
#include "xorlane.h"
#include "xorlane/operation.h"

namespace xorlane::c {

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("`{}` is NULL", name);
  return *pointer;
}

/// Refuses unknown flags. Such a flag may come from a later version of the header, so ignoring it could give
/// wrong results.
void checkFlags(std::uint32_t flags, std::uint32_t known);

TensorView viewOf(const xorlane_tensor& tensor, std::string_view name);
CallOptions optionsOf(const xorlane_call& call);

/// The result lives in thread-local storage until this thread's next call, so that a warm call allocates
/// nothing. With `isOnHost`, a tensor in GPU memory is refused.
Arguments argumentsOf(const xorlane_argument* arguments, std::size_t count, bool isOnHost);

}  // namespace xorlane::c
