# Builds of torch, for install.sh and setup_node.sh to source. A build is named by the local part of its version, as
# cu126 in 2.11.0+cu126, and has a package index of its own. The build without such a part is called pypi here.

pip() { .venv/bin/python -m pip --disable-pip-version-check "$@"; }

# Nothing if there is no torch. Not `torch.__version__`, which has a local part in PyPI's build too.
installed_torch() {
    .venv/bin/python -I -c 'from importlib.metadata import version; print(version("torch"))' 2>/dev/null || true
}

build_of() {
    case $1 in
        *+*) echo "${1#*+}" ;;
        ?*) echo pypi ;;
    esac
}

index_of() { echo "${TORCH_INDEX:-https://download.pytorch.org/whl}/$1"; }

# `pip install`, which also finds the packages of the build that comes first among the arguments.
install_with_build() {
    local build=$1
    shift
    [[ $build == pypi || -z $build ]] || set -- --extra-index-url "$(index_of "$build")" "$@"
    pip install --quiet "$@"
}

# The versions of torch in a build, the newest first.
versions_of() {
    pip index versions torch --index-url "$(index_of "$1")" 2>/dev/null |
        sed -n 's/^Available versions: //p' | tr -d ' ' | tr , '\n' | grep -e "+$1\$" || true
}

# CUDA's libraries go too: those of two builds have different package names, but overwrite each other's files.
remove_torch() {
    local names
    names=$(pip list --format=freeze --exclude nvidia-ml-py | cut -d= -f1 |
        grep -Ei '^(torch|torchvision|triton|nvidia[-_].*|cuda[-_].*)$')
    pip uninstall --quiet --yes $names
}
