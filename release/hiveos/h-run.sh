#!/usr/bin/env bash
# HiveOS runs this, and runs it again whenever it ends.
cd "$(dirname "$0")" || exit
# shellcheck source=release/hiveos/h-manifest.conf
source ./h-manifest.conf
log=$CUSTOM_LOG_BASENAME.log
mkdir -p "$(dirname "$log")"

refuse() {
    printf '%(%F %T)T %s\n' -1 "$1" | tee -a "$log" >&2
    exit 2
}

arguments=() fault="the miner has no configuration"
# shellcheck source=/dev/null
source "$CUSTOM_CONFIG_FILENAME"
((${#arguments[@]})) || refuse "error: $fault. Correct the flight sheet, and start the miner again."
# A misspelt option would end the miner before it opens its log, so a run with --help looks for one.
complaint=$(./equihash mine --help "${arguments[@]}" 2>&1 > /dev/null) || refuse "$complaint"
exec ./equihash mine --log-file "$log" "${arguments[@]}"
