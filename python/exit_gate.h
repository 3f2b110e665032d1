#pragma once

namespace xorlane::python {

/// Keeps Python from ending while another thread is in a call. An ending Python stops such a thread by
/// unwinding it, which C++ does not survive, and destroys the compilers under it. Made with the GIL held.
class ExitGate {
 public:
  /// Never returns in any other thread once Python has begun to end.
  ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
  ~ExitGate();

  static void install();
};

}  // namespace xorlane::python
