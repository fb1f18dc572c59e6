#!/usr/bin/env bash
# Sourced by every part.
set -euo pipefail
shopt -s inherit_errexit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/forkfence

fail() {
    echo "guest: $*" >&2
    exit 1
}

# cached NAME COMMAND...: prints the path of a directory of the cache, which COMMAND fills, as its working
# directory, if it is missing. A second run waits for the first, and never sees half a directory.
cached() {
    local directory=$cache/$1
    mkdir -p "$cache"
    (
        flock 9
        [[ -d $directory ]] && exit
        echo "guest: building $directory" >&2
        rm -rf "$directory.partial"
        mkdir "$directory.partial"
        cd "$directory.partial"
        "${@:2}" >&2
        mv "$directory.partial" "$directory"
    ) 9>"$directory.lock"
    echo "$directory"
}
