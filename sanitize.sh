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
solves=tests/scene/poses/test_solve.py
uncached=PYTORCH_NO_CUDA_MEMORY_CACHING=1 # otherwise a stray access lands inside one of the allocator's blocks
ours=(--kernel-name-exclude kns=2at --kernel-name-exclude kns=gemm)
failed=()

# Takes a setting of the allocator, "ours" or "all" for the kernels that are watched, and pytest's arguments.
check() {
  local only=() plugin=()
  [ "$2" = ours ] && only=("${ours[@]}")
  [ "$tool" = initcheck ] && plugin=(-p tests.zeroed_products)
  env "$1" "$sanitizer" --tool "$tool" --error-exitcode 1 --print-limit 20 --show-backtrace device "${only[@]}" \
    "$python" -m pytest -q -m gpu -p no:cacheprovider "${plugin[@]}" "${@:3}" || failed+=("$tool")
}

for tool in ${TOOLS:-memcheck racecheck initcheck}; do
  echo "== $tool"
  # Only this project's kernels are checked for races. initcheck must see PyTorch's writes too.
  kernels=all
  [ "$tool" = racecheck ] && kernels=ours
  if [ $# -gt 0 ]; then
    check $uncached $kernels "$@"
    continue
  fi
  check $uncached $kernels tests/rasterizer tests/scene/poses tests/teachers/models/test_kernels.py \
    --ignore $solves -k "not ($left_out)"
  # Whole solves make so many small tensors that memcheck needs CUDA's own pool, whose bounds it knows. Their kernels
  # have no shared memory, which is all that racecheck watches.
  case $tool in
    memcheck) check PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync ours $solves -k "not ($left_out)" ;;
    initcheck) check $uncached all $solves -k "not ($left_out)" ;;
  esac
done
[ ${#failed[@]} -eq 0 ] || fail "not clean under: ${failed[*]}"
echo "Clean."
