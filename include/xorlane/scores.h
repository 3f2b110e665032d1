#pragma once

#include <cstdint>

namespace xorlane {

/// What top-k writes as its values. All but `raw` need a float input, and apply to the scaled logits.
enum class Scores : std::uint8_t {
  raw,             ///< The input's own bits.
  logProbability,  ///< The log-softmax over the whole row: for sampling.
  softmax,         ///< The softmax over the whole row: for expert routing.
  sigmoid,         ///< Likewise.
  sqrtSoftplus,    ///< Likewise: sqrt(log(1 + exp(x))).
};

}  // namespace xorlane
