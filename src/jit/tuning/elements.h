// Arrays of any DType, as bytes on the host.
#pragma once

#include <string>
#include <string_view>

#include "xorlane/dtype.h"

namespace xorlane {

/// Of mean 0 and variance 1.
std::string normalElements(DType type, std::int64_t count, int seed);
/// From `least` to below `end`, or all `least` if the two are equal.
std::string randomElements(DType type, std::int64_t count, int seed, double least, double end);

/// By their bits.
void sortElements(DType type, std::string& bytes);

/// Whether each float is within two steps of its type, and a small part of the whole array's size. Integers
/// must be equal.
bool areClose(DType type, std::string_view some, std::string_view expected);

}  // namespace xorlane
