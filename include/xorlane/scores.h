// The scores that top-k can write in place of the elements.
#pragma once

#include <cstdint>

namespace xorlane {

/// What top-k writes as its values. Every kind but `raw` needs a float input, and is computed from the
/// scaled logits.
enum class Scores : std::uint8_t {
  raw,             ///< The input's own bits.
  logProbability,  ///< The log-softmax over the whole row, for sampling.
  softmax,         ///< The softmax over the whole row, for expert routing.
  sigmoid,         ///< 1 / (1 + exp(-x)), for expert routing.
  sqrtSoftplus,    ///< sqrt(log(1 + exp(x))), for expert routing.
};

}  // namespace xorlane
