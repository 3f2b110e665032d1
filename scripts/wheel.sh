#!/usr/bin/env bash
# Builds a manylinux wheel into dist/, for CPython 3.12 and all later ones. It needs a C++ compiler, and such a
# Python with its headers: `python3`, or $PYTHON. An argument is a git URL to build in place of this checkout.
#
# The wheel runs where glibc and libstdc++ are as new as they are here, and its tag says how new that is.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(0 if sys.version_info >= (3, 12) else
  f"The stable ABI needs Python 3.12 or later, and {sys.executable} is older. Name another in PYTHON.")'

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m venv "$work/venv"
PATH=$work/venv/bin:$PATH
pip install -q --no-compile abi3audit auditwheel patchelf
pip wheel -q --no-deps --wheel-dir "$work/plain" --config-settings wheel.py-api=cp312 "${1:-$checkout}"
auditwheel repair --wheel-dir "$work/tagged" "$work"/plain/*.whl
wheel=$(echo "$work"/tagged/*.whl)
abi3audit --strict "$wheel"

# auditwheel copies in any library that a manylinux system may lack, and there must be none.
if python -m zipfile --list "$wheel" | grep '\.libs/.*\.so'; then
  echo "The module needs those libraries." >&2
  exit 1
fi
mkdir -p "$checkout/dist"
cp "$wheel" "$checkout/dist"
echo "$checkout/dist/$(basename "$wheel")"
