#!/usr/bin/env bash
# Installs gensweep with its test tools and runs the tests. `test.sh quick` leaves out those marked slow.
# Other arguments go to pytest, with paths relative to the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ ${1:-} == quick || ${1:-} == --quick ]]; then
    set -- -m "not slow" "${@:2}"
fi

scripts/install.sh dev
export PATH="$PWD/.venv/bin:$PATH"
exec python -m pytest -n 2 --dist worksteal "$@"
