// Finds the entries of a tuning table that no call can match.
#pragma once

#include "jit/call/summary.h"

namespace xorlane {

/// Throws ArgumentError with the cause if no call of any operation has this summary.
void checkIsPossible(const CallSummary& entry);

/// Returns the reason if no call of this operation can match the entry, and otherwise an empty string.
std::string whyEntryMismatches(const CallSummary& entry, const Definition& operation);

/// Returns the reason if the entry looks like a mistyped one for a built-in operation, and otherwise an empty
/// string. This is only a guess, because a program may later define an operation of its own with just these
/// names.
std::string whyEntryLooksMistyped(const CallSummary& entry);

}  // namespace xorlane
