"""What only a whole process shows: its exit, its forks and its memory mappings."""

import os
import subprocess
import sys

import pytest

START = "import atexit, os, threading, time\nimport numpy as np, xorlane\nx = np.ones((2, 100), np.float32)\n"


def run(program, **variables):
    subprocess.run(
        [sys.executable, "-c", START + program], check=True, timeout=120, env=os.environ | variables
    )


@pytest.mark.parametrize("is_cold", [False, True])
def test_python_exits_while_a_daemon_thread_is_in_a_call(tmp_path, is_cold):
    program = """
def work():
    while True:
        xorlane.softmax(x)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    run(program if is_cold else f"xorlane.softmax(x)\n{program}", XORLANE_CACHE_DIR=str(tmp_path))


def test_an_exit_handler_may_wait_for_a_thread_that_calls():
    program = "import atexit, sys, threading\n"
    program += "atexit.register(lambda: (asked.set(), thread.join()))\n" + START
    program += "asked = threading.Event()\n"
    program += (
        "(thread := threading.Thread(target=lambda: asked.wait() and xorlane.sum(x), daemon=True)).start()"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@pytest.mark.parametrize(
    "call", ["xorlane.var(x)", "xorlane.warm_up([lambda: xorlane.var(x)], target='sm_90')"]
)
def test_a_child_makes_the_call_that_another_thread_was_compiling(tmp_path, call):
    if "target" in call and "XORLANE_NVRTC" not in os.environ:
        pytest.skip("needs NVRTC")
    program = f"""
{call.replace("var", "sum")}
(thread := threading.Thread(target=lambda: {call})).start()
time.sleep(0.05)
if (child := os.fork()) == 0:
    {call}
    raise SystemExit
assert os.waitpid(child, 0)[1] == 0
"""
    run(program, XORLANE_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="ignore")


def test_live_threads_share_a_bounded_pool_of_stacks():
    run("""
together = threading.Barrier(5)
def work():
    assert xorlane.topk_indices(np.arange(151936, dtype=np.float32)[None], 50)[0, 0] == 151935
    together.wait()
    together.wait()
for _ in range(4):
    threading.Thread(target=work).start()
together.wait()
mappings = len(open("/proc/self/maps").readlines())
together.wait()
assert mappings < 20_000
""")
