#!/usr/bin/env bash
# Installs what is missing, builds, and runs softmax, top-k and a sum: on the GPU if there is one.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh
source scripts/progress.sh

install_packages "${build_packages[@]}"
quietly "Configuring" cmake -S . -B build-demo -G Ninja -DCMAKE_UNITY_BUILD=ON -DXORLANE_TESTS=OFF -DXORLANE_EXAMPLES=ON
quietly "Building, which takes a minute or two the first time" cmake --build build-demo --target demo
echo
build-demo/examples/demo
