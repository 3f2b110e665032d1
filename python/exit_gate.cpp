#include "exit_gate.h"

#include <pthread.h>
#include <unistd.h>

#include "bindings.h"

namespace xorlane::python {
namespace {

// The GIL guards these.
int openCalls = 0;
thread_local int ownCalls = 0;
bool hasExitBegun = false;
std::optional<pthread_t> exitingThread;

void closeGate(void* /*unused*/) noexcept {
  if (!hasExitBegun) return;  // The atexit handlers were cleared, and Python is not exiting.
  exitingThread = pthread_self();
  while (openCalls > ownCalls) {
    const nb::gil_scoped_release gil;
    usleep(1000);
  }
}

}  // namespace

ExitGate::ExitGate() {
  if (exitingThread && ownCalls == 0 && pthread_equal(*exitingThread, pthread_self()) == 0) {
    PyEval_SaveThread();
    while (true) pause();
  }
  ++openCalls;
  ++ownCalls;
}

ExitGate::~ExitGate() {
  --openCalls;
  --ownCalls;
}

void ExitGate::install() {
  // The gate must close after the last atexit handler, because handlers may still wait for other threads.
  // Python releases a handler's arguments at that point, so this capsule's destructor closes the gate.
  const nb::capsule onRelease(&exitingThread, closeGate);
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle /*unused*/) { hasExitBegun = true; }), onRelease);
  pthread_atfork(nullptr, nullptr, [] { openCalls = ownCalls; });
}

}  // namespace xorlane::python
