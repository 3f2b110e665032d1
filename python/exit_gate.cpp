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
std::optional<pthread_t> closer;

void closeGate(void* /*unused*/) noexcept {
  if (!hasExitBegun) return;  // The handlers were only cleared.
  closer = pthread_self();
  while (openCalls > ownCalls) {
    const nb::gil_scoped_release meanwhile;
    usleep(1000);
  }
}

}  // namespace

ExitGate::ExitGate() {
  if (closer && ownCalls == 0 && pthread_equal(*closer, pthread_self()) == 0) {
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
  // Python drops a handler's arguments after the last handler has run, and those may still wait for threads.
  const nb::capsule onRelease(&closer, closeGate);
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle /*unused*/) { hasExitBegun = true; }), onRelease);
  pthread_atfork(nullptr, nullptr, [] { openCalls = ownCalls; });
}

}  // namespace xorlane::python
