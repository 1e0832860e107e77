#!/usr/bin/env bash
# Installs this checkout into .venv. `install.sh dev` adds the test tools; PYTHON names another interpreter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$1" >&2
    exit 2
}

case "$*" in
    "") target="." stamp=.venv/installed ;;
    dev) target=".[dev]" stamp=.venv/installed-dev ;;
    *) fail "Usage: scripts/install.sh [dev]" ;;
esac

# An environment holds absolute paths, so one that was moved or copied is out of date too.
wanted() {
    (cd .venv && pwd -P)
    cat pyproject.toml
}

if [[ -x .venv/bin/python && -f $stamp && "$(wanted)" == "$(cat "$stamp")" ]]; then
    exit 0
fi

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    python=${PYTHON:-python3}
    remedy="install Python 3.11 or later, and name it with PYTHON=/path/to/python"
    command -v "$python" >/dev/null || fail "There is no $python here: $remedy."
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "$python is $("$python" --version 2>&1), which is too old for gensweep: $remedy."
    "$python" -m venv .venv ||
        fail "$python could not make $PWD/.venv: check that the folder is writable and that python3-venv is installed."
fi

echo "Installing gensweep into $PWD/.venv; the first time, torch and Ray take some minutes." >&2
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable "$target" >&2
wanted | tee .venv/installed >"$stamp"
