#!/usr/bin/env bash
# Builds the GPU tests and benchmark into a folder that runs on a CUDA machine with no Rust.
#
#   tools/gpu_bundle.sh [FOLDER]     # here; the default is target/gpu-bundle
#   FOLDER/run.sh [test|bench]       # there
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${1:-target/gpu-bundle}
mkdir -p "$folder"

# Copies each executable that a cargo command builds, under its target's name.
collect() {
    CARGO_PROFILE_RELEASE_STRIP=true cargo "$@" --release --locked --message-format json-render-diagnostics \
        -p indicial-tests -p indicial-bench --features "${FEATURES:-cuda}" |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r path; do cp "$path" "$folder/$(basename "$path" | sed 's/-[0-9a-f]\{16\}$//')"; done
}
collect build --bin indicial-bench --test gpu --test contract
cp benches/gpu_peers.py "$folder"
cp tools/gpu_run.sh "$folder/run.sh"

megabytes=$(du -sm "$folder" | cut -f1)
echo "$folder holds $megabytes MB"
[ "$megabytes" -lt 60 ] || { echo "that is not under 60 MB" >&2; exit 1; }
