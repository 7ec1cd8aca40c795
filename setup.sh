#!/usr/bin/env bash
# Installs this checkout into .venv, with the extras named as arguments: ./setup.sh dev prepare
# It does nothing when they are already there. PYTHON chooses the interpreter of a new .venv.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
  echo "error: $*" >&2
  exit 1
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    fail "'$python' is not Python 3.10 or newer. Install one, and name it with PYTHON=python3.12."
  "$python" -m venv .venv || fail "cannot create .venv. On Debian and Ubuntu, install python3-venv."
fi

extras=("$@")
if command -v nvidia-smi >/dev/null && ! command -v nvcc >/dev/null && [ ! -x "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" ]; then
  extras+=(cuda) # a GPU without a toolkit: take the compiler from NVIDIA's wheels
fi
wanted=$(IFS=,; echo "${extras[*]:-}")

stamp="$(cksum <pyproject.toml) $PWD [$wanted]"
if ! grep -qxF "$stamp" .venv/installed 2>/dev/null; then
  echo "Installing into .venv; the first time takes a few minutes."
  .venv/bin/python -m pip install --editable ".${wanted:+[$wanted]}"
  echo "$stamp" >>.venv/installed
fi
