#!/usr/bin/env bash
# Runs the GPU tests of all kernels under compute-sanitizer's memcheck, racecheck and initcheck.
# Arguments go to pytest in place of the default tests. TOOLS chooses among the three, and PYTHON the interpreter.
set -uo pipefail
cd "$(dirname "$0")"

fail() {
  echo "error: $*" >&2
  exit 1
}

sanitizer=$(PATH=${CUDA_HOME:-/usr/local/cuda}/bin:$PATH command -v compute-sanitizer) ||
  fail "compute-sanitizer was not found. It comes with the CUDA toolkit: install that, and set CUDA_HOME."
python=${PYTHON:-.venv/bin/python}
[ -n "${PYTHON:-}" ] || ./setup.sh dev || exit
"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
  fail "PyTorch finds no GPU. scripts/doctor.py says why."

# The tests left out plant faults on purpose, are too large for the sanitizer's speed, or watch when objects are freed.
left_out="test_debug_mode or test_native or 2_to_the_31 or too_many_pairs or garbage_collector or checked_build"
left_out+=" or unfused" # initcheck does not see what cuBLAS writes
[ $# -gt 0 ] || set -- tests/rasterizer tests/scene/poses tests/teachers/models/test_kernels.py -k "not ($left_out)"

export PYTORCH_NO_CUDA_MEMORY_CACHING=1 # otherwise a stray access lands inside one of the allocator's blocks
failed=()
for tool in ${TOOLS:-memcheck racecheck initcheck}; do
  echo "== $tool"
  # Only this project's kernels are checked for races. The other tools must see PyTorch's writes too.
  only=()
  [ "$tool" = racecheck ] && only=(--kernel-name-exclude kns=2at --kernel-name-exclude kns=gemm)
  "$sanitizer" --tool "$tool" --error-exitcode 1 --print-limit 20 "${only[@]}" \
    "$python" -m pytest -q -m gpu -p no:cacheprovider "$@" || failed+=("$tool")
done
[ ${#failed[@]} -eq 0 ] || fail "not clean under: ${failed[*]}"
echo "Clean."
