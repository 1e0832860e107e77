#!/usr/bin/env bash
# Run by `ray up` on each machine: `setup_node.sh head|worker [PACKAGE...]`. Workers get the head's versions.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
role=$1
shift

python_version() { "$1" -c 'import platform; print(platform.python_version())'; }
pip() { .venv/bin/python -m pip --disable-pip-version-check "$@"; }

if [[ $role == head ]]; then
    bash scripts/install.sh
    [[ $# == 0 ]] || pip install --quiet "$@"
    mkdir -p versions
    python_version .venv/bin/python >versions/python.txt
    pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools >versions/packages.txt
else
    # Before pip, which under another Python would fail obscurely, or only after gigabytes.
    python=.venv/bin/python
    [[ -x $python ]] || python=${PYTHON:-python3}
    if [[ $(python_version "$python") != "$(cat versions/python.txt)" ]]; then
        echo "Ray needs one Python everywhere: the head has $(cat versions/python.txt), and $HOSTNAME has" \
            "$(python_version "$python"). Export PYTHON=/path/to/it in ~/.bashrc here, and remove $PWD/.venv." >&2
        exit 2
    fi
    PIP_CONSTRAINT=$PWD/versions/packages.txt bash scripts/install.sh
    pip install --quiet --requirement versions/packages.txt
fi

# `ray down`, `ray exec` and `ray attach` call a plain `ray` in a login shell, which reads this file.
line="export PATH=\"$PWD/.venv/bin:\$PATH\"  # gensweep"
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >>~/.bashrc
