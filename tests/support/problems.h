#pragma once

#include "jit/call/call.h"

namespace xorlane::test {

/// What a call of a built-in asks of the code generator.
inline Problem problemOf(std::string_view builtIn, Arguments arguments, int axis = -1) {
  Call call(builtInOperation(builtIn).definition(), {.axes = Axes{axis}});
  const Tensors tensors = call.take(arguments);
  return describe(call, tensors);
}

}  // namespace xorlane::test
