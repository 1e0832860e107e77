#!/usr/bin/env bash
# Run by `ray up` on each machine: `setup_node.sh head|worker [PACKAGE...]`. Workers get the head's versions,
# and its build of torch, which TORCH_BUILD on the head chooses.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
role=$1
shift

if [[ ! -f gensweep/__init__.py ]]; then
    echo "Your cluster file is from an older gensweep: add the line \`~/gensweep/gensweep: ./gensweep\` under its" \
        "file_mounts, and run \`ray up\` again." >&2
    exit 2
fi

python_version() { "$1" -c 'import platform; print(platform.python_version())'; }

if [[ $role == head ]]; then
    bash scripts/install.sh
    source scripts/torch_build.sh
    build=$(build_of "$(installed_torch)")
    [[ $# == 0 ]] || install_with_build "$build" "$@"
    [[ $build != cpu ]] || echo "The workers get this head's torch, which is built for CPUs only. If they have GPUs," \
        "export TORCH_BUILD=pypi or TORCH_BUILD=cu126 in ~/.bashrc here, and run \`ray up\` again." >&2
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
    source scripts/torch_build.sh
    torch=$(sed -n 's/^torch==//p' versions/packages.txt)
    build=$(build_of "$torch")
    TORCH_BUILD=$build TORCH_VERSION=${torch%+*} PIP_CONSTRAINT=$PWD/versions/packages.txt bash scripts/install.sh
    install_with_build "$build" --requirement versions/packages.txt
fi

# `ray down`, `ray exec` and `ray attach` call a plain `ray` in a login shell, which reads this file.
line="export PATH=\"$PWD/.venv/bin:\$PATH\"  # gensweep"
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >>~/.bashrc
