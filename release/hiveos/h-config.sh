#!/usr/bin/env bash
# HiveOS sources this, with the flight sheet's variables set. It writes what h-run.sh reads.

equihash_config() (
    set -f
    IFS=$' \t\r\n'
    fail() {
        echo "error: $1" >&2
        printf 'fault=%q\n' "$1"
        exit 1
    }
    [[ ${CUSTOM_URL:-} == *[![:space:]]* ]] || fail "the flight sheet has no pool URL"
    arguments=()
    for url in $CUSTOM_URL; do
        [[ ${CUSTOM_TLS:-} == 1 && $url != *://* ]] && url=ssl://$url
        arguments+=("$url")
    done
    user=${CUSTOM_TEMPLATE:-}
    [[ -n $user ]] && arguments+=(--user "${user//%WORKER_NAME%/"${WORKER_NAME:-}"}")

    # xargs splits at spaces and honours quotes, as a shell would, but runs and expands nothing.
    extra=$(tr -d '\r' <<< "${CUSTOM_USER_CONFIG:-}")
    xargs true <<< "$extra" || fail "the extra config arguments have an unmatched quote"
    mapfile -t words < <(xargs -r printf '%s\n' <<< "$extra")

    # An argument would outrank a configuration file, so with one there are no defaults.
    [[ $extra == *--config* ]] || arguments+=(--device all)
    algorithm=${CUSTOM_ALGO:-equihash}
    if [[ $extra =~ --(chain|params|config) || ${algorithm,,} == equihash ]]; then
        :
    elif [[ ${algorithm,,} == zhash ]]; then
        arguments+=(--params 144/5)
    elif [[ ${algorithm,,} =~ ^equihash.?([0-9]+)[^0-9]([0-9]+)$ ]]; then
        arguments+=(--params "${BASH_REMATCH[1]}/${BASH_REMATCH[2]}")
    else
        fail "the hash algorithm $algorithm is unknown; give --chain in the extra config arguments"
    fi

    address=127.0.0.1:44209
    for i in "${!words[@]}"; do
        [[ ${words[i]} == --metrics ]] && address=${words[i + 1]:-}
        [[ ${words[i]} == --metrics=* ]] && address=${words[i]#*=}
    done
    [[ $address =~ ^[^/@]+:[0-9]+$ ]] || fail "--metrics takes HOST:PORT, such as 127.0.0.1:9100"
    arguments+=(--metrics "$address" "${words[@]}")

    printf 'address=%q\n' "$address"
    # Even an empty one, so that no password from the rig's environment goes to the pool.
    printf 'export EQUIHASH_PASSWORD=%q\n' "${CUSTOM_PASS:-}"
    echo "arguments=($(printf '%q ' "${arguments[@]}"))"
)

# The file holds the pool's password.
touch "${CUSTOM_CONFIG_FILENAME:?}" && chmod 600 "$CUSTOM_CONFIG_FILENAME"
# After an error the file holds only that error, so the rig cannot go on with an earlier flight sheet.
equihash_config > "$CUSTOM_CONFIG_FILENAME"
