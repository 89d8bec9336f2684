#!/usr/bin/env bash
# Written by skillpack. It runs the pack's one copy of this script, which another skill holds.
set -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")"/"TARGET" "$@"
if [ ! -f "$1" ]; then
    echo "error: $1 is missing; \`skillpack sync\` restores it" >&2
    exit 2
elif [ -x "$1" ]; then
    exec "$@"
fi
exec bash "$@"
