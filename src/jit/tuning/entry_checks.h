// Finds the entries of a tuning table that no call can match.
#pragma once

#include "jit/call/summary.h"

namespace xorlane {

/// Throws ArgumentError with the cause if no call of any operation has this summary.
void checkIsPossible(const CallSummary& entry);

/// Why no call of this operation matches the entry. Empty if one may.
std::string whyEntryMismatches(const CallSummary& entry, const Definition& operation);

/// Why the entry looks like a mistyped one for a built-in operation. Empty if it does not. This cannot be
/// certain, because a program may later define an operation of its own with just these names.
std::string whyEntryLooksMistyped(const CallSummary& entry);

}  // namespace xorlane
