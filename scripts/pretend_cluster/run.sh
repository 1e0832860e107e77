#!/usr/bin/env bash
# Runs the real `ray up`, and the demo, on three pretend machines. Arguments go to the demo's `launch`.
# Needs root, iproute2, OpenSSH and rsync, and `scripts/install.sh` first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

fail() {
    echo "$1" >&2
    exit 2
}

[[ $EUID == 0 ]] || fail "Making namespaces needs root: sudo $0"
[[ -x .venv/bin/ray ]] || fail "The machines borrow the packages in .venv; run scripts/install.sh first."
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
for program in ip nsenter rsync ssh ssh-keygen sshd ss unshare uptime; do
    command -v "$program" >/dev/null ||
        fail "There is no $program: apt install iproute2 openssh-server procps rsync util-linux"
done

# Nothing in here has a route out or outlives the script, and `ray stop`, which ends every Ray in sight, sees no other.
exec unshare --net --pid --mount-proc --kill-child .venv/bin/python -B -u -m scripts.pretend_cluster "$@"
