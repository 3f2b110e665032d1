#!/usr/bin/env bash
# Installs what is missing, builds, and runs the C++ and the Python tests. Those that need a GPU, NVRTC or HIPRTC
# are skipped without it; those of PyTorch, on the GPU or not, need it in the system's Python.
#
# With --quick first: an unoptimised build, few random cases, one emulated target, and no wheel or vendor's compiler.
# Other arguments go to CMake. PYTEST_ENVIRONMENT may hold settings, as NAME=value, for the full Python tests alone.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh
source scripts/progress.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"
python=$PWD/.tools/venv/bin/python
[[ -x $python ]] || python3 -m venv --system-site-packages .tools/venv

quick() {
  "$python" -m pip install -q ml_dtypes nanobind numpy pytest pytest-xdist
  quietly Configuring cmake -S . -B build-quick -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_BUILD_TYPE=None -DXORLANE_EXAMPLES=OFF -DXORLANE_PYTHON=ON -DPython_EXECUTABLE="$python" "$@"
  quietly Building cmake --build build-quick
  export XORLANE_CACHE_DIR=$PWD/build-quick/kernel-cache XORLANE_HOST_FLAGS=-O0
  RC_PARAMS="seed=1 max_success=20" XORLANE_TEST_LAYOUTS=1 ctest --test-dir build-quick --parallel "$(nproc)" \
    --progress --output-on-failure --exclude-regex 'Compiles|Offline|Serving|Sixteen|/gfx|/gpu'

  rm -rf build-quick/site
  mkdir build-quick/site
  cp -r python/xorlane build-quick/site
  cp --remove-destination build-quick/python/_core*.so build-quick/site/xorlane
  PYTHONPATH=$PWD/build-quick/site "$python" -m pytest -q -n auto --maxprocesses 8 -m 'not gpu' -k 'not gfx942' \
    tests/python/test_{arrays,errors,layout,norms,reduce,softmax}.py
}

full() {
  cmake -S . -B build -G Ninja -DCMAKE_UNITY_BUILD=ON --log-level=WARNING "$@"
  cmake --build build
  export XORLANE_CACHE_DIR=$PWD/build/kernel-cache
  ctest --test-dir build --parallel "$(nproc)" --output-on-failure

  rm -rf dist
  "$python" -m pip wheel -q --no-deps --wheel-dir dist .
  "$python" -m pip install -q --force-reinstall --no-deps dist/xorlane-*.whl
  "$python" -m pip install -q "$(echo dist/xorlane-*.whl)[test]"
  env ${PYTEST_ENVIRONMENT-} "$python" -m pytest -q -n auto --maxprocesses 8
}

if [[ ${1-} == --quick ]]; then quick "${@:2}"; else full "$@"; fi
