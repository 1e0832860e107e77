#!/usr/bin/env bash
# Installs gensweep with its test tools and runs the tests. Arguments go to pytest, with paths relative to the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/install.sh dev
export PATH="$PWD/.venv/bin:$PATH"
exec python -m pytest -n 2 --dist worksteal "$@"
