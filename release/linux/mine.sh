#!/bin/sh
# Put in your pool, address and chain, and run this. `./equihash chains` lists the chains.
POOL=stratum+tcp://HOST:PORT
WALLET=ADDRESS.rig1
CHAIN=ycash

exec "$(dirname "$0")/equihash" mine "$POOL" --user "$WALLET" --chain "$CHAIN" --device all "$@"
