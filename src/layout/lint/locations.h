// Follows an op's `loc(...)` to a file and line of the kernel's source.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace xorlane {

/// The text of each location, by its alias, such as "#loc3".
using Locations = std::unordered_map<std::string_view, std::string_view>;

/// "kernel.py:9" for `loc("kernel.py":9:4)`, and for any location that leads there. Empty if none does.
std::string sourceOf(std::string_view location, const Locations& aliases);

}  // namespace xorlane
