#!/usr/bin/env bash
# Sets up .venv if needed, trains the built-in scene and renders a video of it.
set -euo pipefail
cd "$(dirname "$0")"
[ $# -eq 0 ] || { echo "error: quickstart.sh takes no arguments. Run ./setup.sh, then .venv/bin/python train.py $*" >&2; exit 1; }

./setup.sh
.venv/bin/python train.py
.venv/bin/python render.py
