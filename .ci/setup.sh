# shellcheck shell=bash
# What .ci/run and .ci/release share. CONTRIBUTING.md says what they expect of the machine.
set -euo pipefail
cd "$(dirname "$0")/.."

EQUIHASH_VECTORS=$(realpath -e "${EQUIHASH_VECTORS:-../shared/vectors}")
export EQUIHASH_VECTORS EQUIHASH_NO_SKIPS=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
set -x

debian_install() {
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" > /dev/null
}

conda_install() {
    micromamba create -y -q -p "$scratch/conda" --override-channels -c conda-forge "$@"
}

apt-get update -qq
debian_install pocl-opencl-icd clang curl jq lld wasi-libc libclang-rt-dev-wasm32
python3 -m venv .venv
.venv/bin/pip install -q -e '.[dev]'
