// A C caller's structs as the library's own.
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

/// A flag that is unknown may be a later version's, so it cannot be ignored.
void checkFlags(std::uint32_t flags, std::uint32_t known);

TensorView viewOf(const xorlane_tensor& tensor, std::string_view name);
CallOptions optionsOf(const xorlane_call& call);

/// They last until this thread's next call, which spares each an allocation. `isOnHost` refuses a GPU's
/// memory.
Arguments argumentsOf(const xorlane_argument* arguments, std::size_t count, bool isOnHost);

}  // namespace xorlane::c
