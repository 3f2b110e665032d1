// Scans: each element of the output combines the input's elements up to and including its own. The output has
// the input's shape, and may be the input itself. docs/scans.md is the manual.
#pragma once

#include "xorlane/operation.h"
#include "xorlane/schedule.h"

namespace xorlane {

enum class Scan : std::uint8_t {
  cumsum,  ///< For cumsum and cumprod, integers wrap to the output's type.
  cumprod,
  cummax,
  cummin,
  logcumsumexp,
};

struct ScanOptions {
  int axis = -1;
  /// Starts at the end of the axis.
  bool reverse = false;
  /// Makes a row's bits independent of the number of rows, and of the row's position and alignment.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

void scan(const Context& context, Scan kind, const ConstTensorView& input, const TensorView& output,
          const ScanOptions& options = {});
Plan planScan(const Context& context, Scan kind, const ConstTensorView& input, const TensorView& output,
              const ScanOptions& options = {});

}  // namespace xorlane
