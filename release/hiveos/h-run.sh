#!/usr/bin/env bash
# HiveOS runs this, and runs it again whenever it ends.
cd "$(dirname "$0")" || exit
# shellcheck source=release/hiveos/h-manifest.conf
source ./h-manifest.conf
arguments=()
# shellcheck source=/dev/null
source "$CUSTOM_CONFIG_FILENAME"
if ((${#arguments[@]} == 0)); then
    echo "error: correct the flight sheet, and start the miner again" >&2
    exit 2
fi
mkdir -p "$(dirname "$CUSTOM_LOG_BASENAME")"
exec ./equihash mine --log-file "$CUSTOM_LOG_BASENAME.log" "${arguments[@]}"
