// Makes and compares the tuner's test data: arrays of any DType, held as bytes on the host.
#pragma once

#include <string>
#include <string_view>

#include "xorlane/dtype.h"

namespace xorlane {

/// Random floats from the standard normal distribution.
std::string normalElements(DType type, std::int64_t count, int seed);
/// Uniform random values from `least` to below `end`. If the two are equal, every value is `least`.
std::string randomElements(DType type, std::int64_t count, int seed, double least, double end);
/// The values 0, `step`, 2 * `step` and so on, rounded down if the type is an integer.
std::string spacedElements(DType type, std::int64_t count, double step);

/// Sorts the elements by their bits, so that unordered results can be compared.
void sortElements(DType type, std::string& bytes);

/// Whether each float is within 2 ulps, plus 2e-5 (1e-12 for f64) of the sum of its own magnitude and the
/// array's mean magnitude. Integers must be equal.
bool areClose(DType type, std::string_view some, std::string_view expected);

}  // namespace xorlane
