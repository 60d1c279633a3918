#!/usr/bin/env bash
# Checks the published crates with the least Rust that they state. Then builds the tests for Arm with
# that, and runs them under an emulator. It needs `micromamba`, which fetches the compiler and both
# standard libraries, and Debian's `qemu-user` and `gcc-aarch64-linux-gnu`.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
folder=${CARGO_TARGET_DIR:-$PWD/target}/rust-$version
host=x86_64-unknown-linux-gnu arm=aarch64-unknown-linux-gnu

[ -x "$folder/toolchain/bin/cargo" ] ||
    micromamba create --quiet --yes --prefix "$folder/toolchain" --channel conda-forge --no-deps \
        {rust,rust-std-$host,rust-std-$arm}="$version"

export PATH=$folder/toolchain/bin:$PATH CARGO_TARGET_DIR=$folder/build RUSTFLAGS="-D warnings"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
emulator="qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu"
# This processor has no pointer authentication, which is slow to emulate.
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$emulator neoverse-n1"
lightly=(--locked --config=profile.dev.package.indicial-{frontend,ir}.opt-level=0)

cargo check "${lightly[@]}" --target=$host -p indicial -p indicial-import --features indicial/safetensors

emulated() { INDICIAL_SHARE=${INDICIAL_SHARE:-24} cargo test "${lightly[@]}" --target=$arm -p indicial-tests "$@"; }

# The tests that are skipped spend their time outside the emitted code, or are too large to emulate.
emulated --test contract --test properties --test ulps -- \
    --skip={central_differences,pairwise,formulas,einsum::,tape::,large_,reuse::,weights::,eighth,beyond_the_caches,drift,costs_its} "$@"
# A newer processor, with `smmla` and `bfdot`.
CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$emulator max,pauth=off" INDICIAL_EXPECTED=i8mm,dot_bf16 \
    emulated --test contract --test properties -- --include-ignored low_precision:: quantised
