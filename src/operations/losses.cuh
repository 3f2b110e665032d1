// Tokens' log-probabilities and cross-entropy, with their gradients.

#include "scaling.cuh"

/// Under a softcap, a logit is kept as tanh(x / softcap), and the softcap becomes part of its scale. The
/// softcap also multiplies the error of `roughTanh`, but for a usual softcap that error stays far below the
/// rounding of 16-bit logits.
template <class Row, class X>
XL_FN auto softcapped(const Row& row, const X& x) {
  if constexpr (!Row::hasSoftcap) {
    return x;
  } else if constexpr (Row::hasSoftcap == 1 && kHalf<typename decltype(row.input)::Element>) {
    return roughTanh(x, 1 / row.softcap);
  } else {
    return quickTanh(x * (1 / row.softcap));
  }
}
template <class Row>
XL_FN typename Row::Real capOf(const Row& row) {
  return Row::hasSoftcap ? row.softcap : 1;
}
/// The logits, for a body that uses them twice. Softcapped logits are kept in registers, so that each tanh is
/// computed once.
template <class Row>
XL_FN auto heldLogits(const Row& row) {
  if constexpr (Row::hasSoftcap && decltype(row.output)::kGiven) {
    return keep(softcapped(row, row.input));
  } else {
    return softcapped(row, row.input);
  }
}
/// Applies the softcap's derivative, 1 - tanh^2, to the gradient of the capped logits.
template <class Row, class Logits, class X>
XL_FN auto throughSoftcap(const Logits& logits, const X& gradient) {
  if constexpr (Row::hasSoftcap != 0) {
    return gradient * map([](auto t) { return saturate(xl::fma(-t, t, decltype(t){1})); }, logits);
  } else {
    return gradient;
  }
}

/// Returns a function `hide(x, hidden)`, which replaces x by `hidden` past the row's length. A skipped row is
/// not read at all.
template <class Row, class Skipped = bool>
XL_FN auto hiderOf(const Row& row, const Skipped& isSkipped = false) {
  const auto visible = row.readUpTo(where(isSkipped, 0, row.lengths));
  if constexpr (decltype(row.lengths)::kGiven) {
    return [=](const auto& x, auto hidden) { return where(visible, x, hidden); };
  } else {
    return [](const auto& x, auto /*hidden*/) { return x; };
  }
}

/// The reducers of tokenLogprobs that need no token's logit.
template <class Row, class Hide, class Scale>
XL_FN auto sumsOfLogits(const Row& row, const Hide& hide, const Scale& scale) {
  constexpr Logs kLogs = decltype(row.entropy)::kGiven ? kWithEntropy : kWithLogs;
  return exponentialsOf<kLogs>(scaled(hide(softcapped(row, row.input), MinusInfinity{}), scale));
}
template <class Row, class Hide>
XL_FN auto totalsOfLogits(const Row& row, const Hide& hide) {
  return onlyIf<decltype(row.totals)::kGiven>(
      shortfallsOf(hide(softcapped(row, row.input), -kInfinity), hide(row.weights, 0)));
}

template <class Row>
XL_FN auto isToken(const Row& row) {
  return row.tokens >= 0 && row.tokens < row.cols;
}
template <class Row, class Hide, class Picked>
XL_FN auto ranksOfTokens(const Row& row, const Hide& hide, const Picked& picked) {
  return ranksOf(hide(row.input, kNan), where(isToken(row), picked, kNan));
}

template <class Row, class Scale, class Picked, class Sums, class Below>
XL_FN void storeLogprobs(Row& row, const Scale& scale, const Picked& picked, const Sums& sums,
                         const Below& below) {
  const auto logs = limited(row, sums.logProbabilityOf(softcapped(row, picked)), scale);
  row.output = where(isToken(row), where(row.tokens < row.lengths, logs, -kInfinity), kNan);
  row.logSumExp = limited(row, sums.logSumExp(), scale);
  if constexpr (decltype(row.entropy)::kGiven) row.entropy = sums.entropy();
  row.maxima = sums.maxBeforeScale() * capOf(row);
  row.logSums = sums.logSum();
  if constexpr (decltype(row.totals)::kGiven) row.totals = -below.sum * scale;
}

template <class Row>
XL_FN void tokenLogprobs(Row& row) {
  const auto hide = hiderOf(row);
  const auto scale = scaleOf(row, row.scale * capOf(row));
  const auto picked = where(row.tokens < row.lengths, pick(row.input, row.tokens), -kInfinity);
  const auto [sums, ranks, below] = together(
      sumsOfLogits(row, hide, scale), onlyIf<decltype(row.ranks)::kGiven>(ranksOfTokens(row, hide, picked)),
      totalsOfLogits(row, hide));
  storeLogprobs(row, scale, picked, sums, below);
  row.ranks = ranks;
}

/// Products are not in memory, so the tokens' logits are known only after a sweep, and their ranks take
/// another.
template <class Row>
XL_FN void tokenLogprobsOfProducts(Row& row) {
  const auto hide = hiderOf(row);
  const auto scale = scaleOf(row, row.scale * capOf(row));
  const auto [sums, found, below] =
      together(sumsOfLogits(row, hide, scale), atPlacesOf(row.input, row.tokens), totalsOfLogits(row, hide));
  const auto picked = where(row.tokens < row.lengths, found, -kInfinity);
  if constexpr (decltype(row.ranks)::kGiven) row.ranks = together(ranksOfTokens(row, hide, picked));
  storeLogprobs(row, scale, picked, sums, below);
}

template <class Row>
XL_FN void tokenLogprobsBackward(Row& row) {
  constexpr bool kHasEntropy = decltype(row.entropyGradient)::kGiven;
  const auto hide = hiderOf(row);
  const auto token = where(row.tokens < min(row.lengths, row.cols), row.tokens, -1);
  const auto logits = heldLogits(row);
  const auto [picked, exponentiated] = together(
      atOf(row.input, token), exponentialsOf<kHasEntropy ? kWithEntropy : kWithLogs>(scaled(
                                  hide(logits, MinusInfinity{}), scaleOf(row, row.scale * capOf(row)))));
  const auto& sums = exponentiated;  // In C++17 a lambda cannot capture a structured binding.

  // A row that is empty, or whose results all have a gradient of 0, gets zeros. Such a row's probabilities
  // may be NaN, so each factor that multiplies them is set to 0.
  const auto ofLogprob = where(token >= 0, row.gradient, 0);
  const auto isOff = sums.isEmpty() || (ofLogprob == 0 && row.logSumExpGradient == 0 &&
                                        row.entropyGradient == 0 && row.totalGradient == 0);
  const auto scale = where(isOff, 0, scaleOf(row, row.scale));
  const auto ofToken = ofLogprob * scale;
  const auto pull = row.logSumExpGradient * scale - ofToken;
  const auto gradientOf = [&](const auto& logit, const auto& direct) {
    if constexpr (kHasEntropy) {
      // The limit keeps a probability of 0 from multiplying -inf.
      const auto surprise = fmax(sums.logProbabilityOf(logit) + sums.entropy(), -4096);
      const auto own = fma(surprise, -row.entropyGradient * scale, pull);
      return throughSoftcap<Row>(logit, fma(sums.probabilityOf(logit, where(isOff, 0, 1)), own, direct));
    } else {
      return throughSoftcap<Row>(logit, sums.probabilityOf(logit, pull) + direct);
    }
  };
  const auto ofTotal = row.totalGradient * scale;
  row.output = replacedAt(hide(gradientOf(logits, row.weights * ofTotal), 0), token,
                          gradientOf(softcapped(row, picked), pick(row.weights, token) * ofTotal + ofToken));
}

/// An option that is off adds an exact 0. Multiplying its term by 0 could give NaN instead.
template <bool kIsOn, class X>
XL_FN auto termIf(const X& x) {
  return where(kIsOn, x, 0);
}

/// Writes the losses, and also their gradient if the call has an `output`.
template <class Row>
XL_FN void crossEntropy(Row& row) {
  constexpr bool kSmooths = Row::hasSmoothing;
  const auto isIgnored = row.targets == row.ignoreIndex;
  const auto length = clamp(row.lengths, 0, row.cols);
  const auto target = where(isIgnored || row.targets >= length, -1, row.targets);
  const auto hide = hiderOf(row, isIgnored);
  const auto weight = pick(row.weights, target);  // This load then overlaps the row's.
  const auto logits = heldLogits(row);
  const auto [picked, sums, below] =
      together(atOf(row.input, target), exponentialsOf(scaled(hide(logits, MinusInfinity{}), capOf(row))),
               onlyIf<kSmooths>(shortfallsOf(hide(logits, -kInfinity), hide(row.weights, 0))));

  // The loss is -own * log(p[target]) - even * sum(weights * log(p)) + zLoss * logSumExp^2. `own` is the
  // target's weight after smoothing, and `even` is the share that smoothing gives to every class.
  const auto targetLogit = softcapped(row, picked);
  const auto logProbability = sums.logProbabilityOf(targetLogit);
  const auto logSumExp = sums.logSumExp();
  const auto own = (1 - row.labelSmoothing) * weight;
  const auto even = termIf<kSmooths>(row.labelSmoothing / length);
  auto loss = own * -logProbability;
  // The gradient has the term p * (own + shared).
  auto shared = termIf<Row::hasZLoss>(2 * row.zLoss * logSumExp);
  if constexpr (kSmooths) {
    loss += even * (below.weights * sums.logSum() + below.sum * capOf(row));
    shared += even * below.weights;
  }
  if constexpr (Row::hasZLoss) loss += row.zLoss * logSumExp * logSumExp;
  row.losses = where(isIgnored, 0, where(target >= 0, loss, kNan));

  // In a row that does not count, each factor by row is 0, which saves a `where` for each element.
  const auto scale = where(target >= 0, row.scale * row.scales, kNan);
  const auto isOff = isIgnored || scale == 0;
  const auto pulled = sums.probabilityOf(logits, where(isOff, 0, (own + shared) * scale));
  const auto ofOthers = [&] {
    if constexpr (kSmooths) {
      return fma(row.weights, where(isOff, 0, -even * scale), pulled);
    } else {
      return pulled;
    }
  }();
  const auto ofTarget = (shared - (own + shared) * sums.complementOf(targetLogit) - even * weight) * scale;
  row.output = replacedAt(hide(throughSoftcap<Row>(logits, ofOthers), 0), target,
                          throughSoftcap<Row>(targetLogit, where(isOff, 0, ofTarget)));
}
