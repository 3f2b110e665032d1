// The parts of the row language's printer that the printer of segments uses too.
#pragma once

#include "codegen/print/print.h"
#include "codegen/schedule/rows/design_rows.h"

namespace xorlane {

/// The name of an operand's Tensor within the Spec.
std::string tensorName(const Problem& problem, int operand);
/// The structs `Spec` and `Row`.
std::string printSpecAndRow(const Problem& problem, const Design& design, const RowDesign& rowDesign);
/// The operation's body, in its namespace.
std::string printBody(const OperationSpec& spec);

}  // namespace xorlane
