# Sourced by `open` and `check`. Takes the snapshot's path, and installs the pinned packages when they change.
set -euo pipefail

if [[ $# -lt 1 || ! -f $1 ]]; then
  echo "${1:+There is no file $1. }Usage: $0 SNAPSHOT" >&2
  echo "Make a snapshot with: sre-daemon snapshot FILE --config sre.toml" >&2
  exit 2
fi
SRE_SNAPSHOT=$(realpath -- "$1")
export SRE_SNAPSHOT
shift
cd "$(dirname "$0")"

if ! cmp --silent requirements.txt .venv/installed.txt; then
  echo "Installing the notebooks' packages in $PWD/.venv" >&2
  python3 -m venv --clear .venv
  .venv/bin/pip install --quiet --no-compile --requirement requirements.txt
  cp requirements.txt .venv/installed.txt
fi
PATH=$PWD/.venv/bin:$PATH
