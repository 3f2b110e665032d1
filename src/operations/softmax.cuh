// Softmax and its log form, and their gradients.

#include "scaling.cuh"

/// The masked and scaled logits. `exponentials` subtracts the maximum before it applies a scale above 1, so
/// that no logit overflows. An additive mask counts after the scale, so it is divided by that scale first. At
/// a temperature of 0, the division would erase any finite mask. There, mask values of -8192 or less, which
/// programs use in place of -inf (such as -1e4), are not divided.
template <class Row, class Hide>
XL_FN auto logitsOf(const Row& row, Hide hide) {
  using Mask = decltype(row.mask);
  const auto scale = scaleOf(row, row.scale);
  if constexpr (!Mask::kGiven) {
    return scaled(hide(row.input, MinusInfinity{}), scale);
  } else if constexpr (kSame<typename Mask::Value, bool>) {
    return scaled(hide(where(row.mask, row.input, -kInfinity), -kInfinity), scale);
  } else {
    const auto late = max(scale, 1);
    const auto masked = [&](const auto& factor) {
      return scaled(hide(fma(row.input, min(scale, 1), row.mask * factor), -kInfinity), late);
    };
    if constexpr (decltype(row.scales)::kGiven) {
      const auto hiding = where(scale == greedyScale<typename Row::Real>(), -0x1p13F, -kInfinity);
      return masked(where(row.mask <= hiding, 1, 1 / late));
    } else {
      return masked(1 / late);
    }
  }
}

/// Returns a function `hide(x, hidden)`, which replaces x by `hidden` past the row's length or its causal
/// edge.
template <class Row>
XL_FN auto hiderOf(const Row& row) {
  if constexpr (decltype(row.lengths)::kGiven || decltype(row.causal)::kGiven) {
    const auto visible = row.readUpTo(min(row.lengths, min(row.causal, row.cols) + 1));
    return [=](const auto& x, auto hidden) { return where(visible, x, hidden); };
  } else {
    return [](const auto& x, auto /*hidden*/) { return x; };
  }
}

/// Replaces the results of a row whose logits are all -inf, if the call asks for that.
template <class Row, class Sums, class X>
XL_FN auto unlessEmpty(const Sums& sums, const X& x, f32 empty) {
  if constexpr (Row::zeroesMaskedRows) {
    return where(sums.isEmpty(), empty, x);
  } else {
    return x;
  }
}

template <class Row>
XL_FN void softmax(Row& row) {
  const auto hide = hiderOf(row);
  const auto sums = exponentials<kNoLogs>(logitsOf(row, hide));
  row.output = hide(unlessEmpty<Row>(sums, sums.probabilities(), 0), 0);
}

template <class Row>
XL_FN void logSoftmax(Row& row) {
  const auto hide = hiderOf(row);
  const auto sums = exponentials(logitsOf(row, hide));
  const auto logs = hide(unlessEmpty<Row>(sums, sums.logProbabilities(), -kInfinity), -kInfinity);
  row.output = limited(row, logs, scaleOf(row, row.scale));
}

/// Whether the mask leaves each logit in.
template <class Mask>
XL_FN auto keptBy(const Mask& mask) {
  if constexpr (kSame<typename Mask::Value, bool>) {
    return mask;
  } else {
    return mask != -kInfinity;
  }
}

/// Like `hiderOf`, but the function also replaces the elements that the mask removes.
template <class Row>
XL_FN auto maskerOf(const Row& row) {
  const auto hide = hiderOf(row);
  if constexpr (decltype(row.mask)::kGiven) {
    const auto kept = keptBy(row.mask);
    return [=](const auto& x, f32 hidden) { return hide(where(kept, x, hidden), hidden); };
  } else {
    return hide;
  }
}

/// `input` is the forward pass's result, and `output` is the gradient of the logits.
template <class Row>
XL_FN void softmaxBackward(Row& row) {
  const auto mask = maskerOf(row);
  const auto mean = dot(mask(row.input, 0), mask(row.gradient, 0));
  row.output = mask(scaleOf(row, row.scale) * ((row.gradient - mean) * row.input), 0);
}

template <class Row>
XL_FN void logSoftmaxBackward(Row& row) {
  const auto mask = maskerOf(row);
  row.output =
      mask(scaleOf(row, row.scale) * fma(-sum(mask(row.gradient, 0)), quickExp(row.input), row.gradient), 0);
}
