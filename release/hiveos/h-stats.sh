#!/usr/bin/env bash
# HiveOS's agent sources this and reads `khs` and `stats`, so it must set nothing else.
# shellcheck disable=SC2034

stats=$(
    # shellcheck source=release/hiveos/h-manifest.conf
    source "$(dirname "${BASH_SOURCE[0]}")/h-manifest.conf"
    # shellcheck source=/dev/null
    source "$CUSTOM_CONFIG_FILENAME"
    curl --silent --globoff --noproxy '*' --max-time 5 "http://${address:?}/status" | jq -c '
        def from_hex: ascii_downcase | reduce explode[] as $c
            (0; 16 * . + $c - (if $c >= 97 then 87 else 48 end));
        def whole: if . then . + 0.5 | floor else null end;
        {
            hs: [.devices[].sol_per_s],
            hs_units: "hs",
            temp: [.devices[].temperature | whole],
            fan: [.devices[].fan | whole],
            bus_numbers: [.devices[].bus_id | if . then split(":")[1] | from_hex else null end],
            uptime: (.uptime | whole),
            ar: [.accepted, .rejected + .stale],
            algo: (if .n and .n != 200 then "equihash \(.n)/\(.k)" else "equihash" end),
            ver: .version
        }'
) || true
stats=${stats:-null}
khs=$(jq '(.hs // [] | add // 0) / 1000' <<< "$stats")
