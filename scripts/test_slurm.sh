#!/usr/bin/env bash
# Runs the batch files under a real Slurm, on two pretend nodes. Arguments go to pytest: `-k "not demo"` is quicker.
# Needs root, Debian's slurm-wlm and munge, iproute2, and `scripts/install.sh dev` first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$1" >&2
    exit 2
}

[[ $EUID == 0 ]] || fail "Making namespaces needs root: sudo $0"
[[ -x .venv/bin/pytest ]] || fail "The nodes use the packages in .venv; run scripts/install.sh dev first."
export PATH=$PWD/.venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
for program in ip munged nsenter sbatch slurmctld slurmd ss unshare; do
    command -v "$program" >/dev/null || fail "There is no $program: apt install iproute2 munge slurm-wlm util-linux"
done

# Nothing in here has a route out or outlives the script, and the machine's own Slurm, if it has one, is out of reach.
GENSWEEP_TEST_SLURM=1 exec unshare --net --pid --uts --mount-proc --kill-child \
    bash -c 'python -B -m pytest -p no:cacheprovider tests/slurm "$@"; exit' pytest "$@"
