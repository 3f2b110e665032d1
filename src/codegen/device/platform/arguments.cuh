// What a launch passes to a kernel. The launcher includes this file too.
#pragma once

namespace xl {

struct Arguments {
  void* scratch;
  long long rows;
  long long firstRowTile;  // Of rows, when there are too many for one grid.
  long long stage;         // Of the body, in the kernel that reduces a split row's slices.
};

/// In the kernel's own type, so that it is used straight from the parameters and takes no register.
template <class Real>
union Number {
  Real value;
  long long whole;
};

/// An operation's own follow as words of 8 bytes, which `LaunchWords` lays out on the host.
template <class Real, int kOperands, int kNumbers, int kIntegers>
struct Launch : Arguments {
  void* operands[kOperands];
  Number<Real> numbers[kNumbers];
  long long integers[kIntegers];
};

}  // namespace xl
