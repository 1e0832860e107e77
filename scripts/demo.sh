#!/usr/bin/env bash
# Installs gensweep and runs the demo sweep. Arguments go to `gensweep launch`, with paths relative to where you are.
set -euo pipefail
root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

"$root/scripts/install.sh"
export PATH="$root/.venv/bin:$PATH"
exec gensweep launch demo "$@"
