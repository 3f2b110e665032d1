#pragma once

#include <cstdint>

namespace xorlane {

/// What a softmax gives for a row in which every logit is -inf or masked.
enum class MaskedRows : std::uint8_t { nan, zero };

}  // namespace xorlane
