#!/usr/bin/env bash
# Installs what is missing, builds, and runs the C++ and the Python tests. Tests that need a GPU, NVRTC or HIPRTC are
# skipped without it. The tests of PyTorch and JAX need those packages in the system's Python.
#
# With --quick as the first argument, the build is not optimised, and only a part of the tests runs, on one emulated
# target. Other arguments go to CMake. PYTEST_ENVIRONMENT may hold settings, as NAME=value, for the Python tests alone.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh
source scripts/progress.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"
python=$PWD/.tools/venv/bin/python
[[ -x $python ]] || python3 -m venv --system-site-packages .tools/venv
"$python" -m pip install -q ml_dtypes nanobind numpy pytest pytest-xdist

# Takes a folder and CMake's arguments. One build serves both languages: the Python package is put together in the
# folder's `site`.
build() {
  quietly Configuring cmake -S . -G Ninja -DCMAKE_UNITY_BUILD=ON -DXORLANE_PYTHON=ON -DPython_EXECUTABLE="$python" -B "$@"
  quietly Building cmake --build "$1"
  rm -rf "$1/site"
  mkdir "$1/site"
  cp -r python/xorlane "$1/site"
  cp --remove-destination "$1"/python/_core*.so "$1/site/xorlane"
  export PYTHONPATH=$PWD/$1/site XORLANE_CACHE_DIR=$PWD/$1/kernel-cache
}

quick() {
  build build-quick -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_BUILD_TYPE=None -DXORLANE_EXAMPLES=OFF "$@"
  export XORLANE_HOST_FLAGS=-O0
  RC_PARAMS="seed=1 max_success=20" XORLANE_TEST_LAYOUTS=1 ctest --test-dir build-quick --parallel "$(nproc)" \
    --progress --output-on-failure --exclude-regex 'Compiles|Offline|Serving|Sixteen|/gfx|/gpu'
  "$python" -m pytest -q -n auto --maxprocesses 8 -m 'not gpu' -k 'not gfx942' \
    tests/python/test_{arrays,errors,layout,norms,reduce,softmax}.py
}

full() {
  build build "$@"
  ctest --test-dir build --parallel "$(nproc)" --output-on-failure
  env ${PYTEST_ENVIRONMENT-} "$python" -m pytest -q -n auto --maxprocesses 8
}

if [[ ${1-} == --quick ]]; then quick "${@:2}"; else full "$@"; fi
