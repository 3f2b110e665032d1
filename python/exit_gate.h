#pragma once

namespace xorlane::python {

/// Keeps Python from exiting while another thread is in one of our calls. An exiting Python would stop that
/// thread by unwinding it, which C++ does not survive, and would destroy the compilers that it is using.
/// Construct and destroy an ExitGate with the GIL held.
class ExitGate {
 public:
  /// Once Python has begun to exit, this blocks for ever in every thread but the exiting one.
  ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
  ~ExitGate();

  static void install();
};

}  // namespace xorlane::python
