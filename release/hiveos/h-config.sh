#!/usr/bin/env bash
# HiveOS sources this, with the flight sheet's variables set. It writes what h-run.sh reads.

equihash_config() (
    set -f
    fail() {
        echo "error: $1" >&2
        exit 1
    }
    IFS=$' \t\r\n'
    [[ ${CUSTOM_URL:-} == *[![:space:]]* ]] || fail "the flight sheet has no pool URL"
    arguments=(--device all)
    for url in $CUSTOM_URL; do
        [[ ${CUSTOM_TLS:-} == 1 && $url != *://* ]] && url=ssl://$url
        arguments+=("$url")
    done
    user=${CUSTOM_TEMPLATE:-}
    [[ -n $user ]] && arguments+=(--user "${user//%WORKER_NAME%/${WORKER_NAME:-}}")

    # xargs splits at spaces and honours quotes, as a shell would, but runs and expands nothing.
    words=$(tr -d '\r' <<< "${CUSTOM_USER_CONFIG:-}" | xargs -r printf '%s\n') ||
        fail "the extra config arguments have an unmatched quote"
    extras=()
    [[ -n $words ]] && mapfile -t extras <<< "$words"

    algorithm=${CUSTOM_ALGO:-}
    [[ $algorithm == zhash ]] && algorithm=144/5
    if [[ ! $words =~ --(chain|params) && $algorithm =~ [0-9]+[/_,][0-9]+ ]]; then
        arguments+=(--params "${BASH_REMATCH[0]}")
    fi
    address=127.0.0.1:44209
    [[ $words =~ --metrics[=$'\n']([^$'\n']+) ]] && address=${BASH_REMATCH[1]}
    arguments+=(--metrics "$address" "${extras[@]}")

    printf 'address=%q\n' "$address"
    [[ -n ${CUSTOM_PASS:-} ]] && printf 'export EQUIHASH_PASSWORD=%q\n' "$CUSTOM_PASS"
    echo "arguments=($(printf '%q ' "${arguments[@]}"))"
)

# After a fault the file is empty, so that the rig does not mine on to the sheet before.
equihash_config > "${CUSTOM_CONFIG_FILENAME:?}"
