#!/usr/bin/env bash
# Installs this checkout into .venv. `install.sh dev` adds the test tools; PYTHON names another interpreter.
# TORCH_BUILD chooses a build of torch (cu126, cpu, pypi, ...), and replaces any other. TORCH_VERSION also fixes its
# version, and TORCH_INDEX names a mirror of https://download.pytorch.org/whl.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/torch_build.sh

fail() {
    echo "$*" >&2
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

build=${TORCH_BUILD:-}
has_the_build() { [[ -z $build || $(build_of "$(installed_torch)") == "$build" ]]; }

if [[ -x .venv/bin/python && -f $stamp && "$(wanted)" == "$(cat "$stamp")" ]] && has_the_build; then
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

# pip takes any build for any other of the same version, so the version is given in full, and the old one is removed.
requirements=(--editable "$target")
if ! has_the_build; then
    installed=$(installed_torch)
    version=${TORCH_VERSION:-${installed%+*}} # the same if it can be, since a study may be under way
    if [[ $build != pypi ]]; then
        offered=$(versions_of "$build")
        version=$(grep -xF "$version+$build" <<<"$offered" || true)
        [[ -n $version || -n ${TORCH_VERSION:-} ]] || version=${offered%%$'\n'*}
        [[ -n $version ]] || fail "Found no torch${TORCH_VERSION:+ $TORCH_VERSION} for this machine at" \
            "$(index_of "$build"): check that it can be reached, and that TORCH_BUILD names a build, such as cu126."
    fi
    [[ -z $version ]] || requirements+=("torch===$version")
    rm -f .venv/installed .venv/installed-dev
    if [[ -n $installed ]]; then
        echo "Replacing torch $installed by the build $build." >&2
        remove_torch >&2
    fi
fi

echo "Installing gensweep into $PWD/.venv; the first time, torch and Ray take some minutes." >&2
install_with_build "$build" "${requirements[@]}" >&2
has_the_build || fail "pip installed torch $(installed_torch), and not the build $build: run this again, and if" \
    "that does not help, look for another index of torch in \`pip config list\`."
wanted | tee .venv/installed >"$stamp"
