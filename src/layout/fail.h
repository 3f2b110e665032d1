#pragma once

#include <fmt/format.h>

#include <utility>

#include "xorlane/error.h"

namespace xorlane {

/// Throws an exception with a formatted message. The default type is the one for a caller's mistake.
template <class Exception = ArgumentError, class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw Exception(fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace xorlane
