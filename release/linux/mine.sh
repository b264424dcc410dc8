#!/bin/sh
# Put in your pool, address and chain, and run this. `./equihash chains` lists the chains.
POOL=stratum+tcp://HOST:PORT
WALLET=ADDRESS.rig1
CHAIN=ycash

case "$POOL $WALLET" in *HOST:PORT* | *ADDRESS*)
    echo "error: first edit $0, and put in your pool and your wallet's address" >&2
    exit 2
esac
folder=$(dirname "$(readlink -f "$0")")
exec "$folder/equihash" mine "$POOL" --user "$WALLET" --chain "$CHAIN" --device all "$@"
