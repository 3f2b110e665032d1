// What the examples share.
#pragma once

#include <fmt/format.h>
#include <xorlane/xorlane.h>

/// Opens the GPU if there is one, and otherwise the host back end. Prints which it chose.
inline xorlane::Context anyDevice(std::optional<xorlane::Vendor> vendor = std::nullopt) {
  const xorlane::Context device = [&] {
    try {
      return xorlane::Context({.vendor = vendor});
    } catch (const xorlane::UnavailableError& error) {
      const std::string_view reason = error.what();
      fmt::print("{}\n", reason.substr(0, reason.find('\n')));
      return xorlane::Context::host();
    }
  }();
  fmt::print("Running on {}\n", device.name());
  return device;
}

/// Returns the program's exit status.
inline int report(bool isRight) {
  fmt::print("The result is {}\n", isRight ? "right" : "WRONG");
  return isRight ? 0 : 1;
}
