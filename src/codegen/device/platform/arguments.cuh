// What a launch passes to a kernel. The launcher includes this file too.
#pragma once

namespace xl {

struct Arguments {
  void* scratch;
  long long rows;
  /// The row tile at which this launch starts. It is 0 unless there are too many rows for one grid.
  long long firstRowTile;
  /// Counts the launches of a kernel that runs several times, such as once for each stage of a split row.
  long long stage;
};

/// One of the spec's numbers. The host converts it to the kernel's own type, so that instructions read it
/// straight from the parameters and it takes no register.
template <class Real>
union Number {
  Real value;
  long long whole;
};

/// A kernel's whole parameter. The operation's own arguments follow the common ones as words of 8 bytes,
/// which `LaunchWords` lays out on the host.
template <class Real, int kOperands, int kNumbers, int kIntegers>
struct Launch : Arguments {
  void* operands[kOperands];
  Number<Real> numbers[kNumbers];
  long long integers[kIntegers];
};

}  // namespace xl
