#!/usr/bin/env bash
# Runs the contract tests and the examples of a released commit, unchanged, against this checkout.
# It also requires `public-api.txt` to have every item that it had then.
set -euo pipefail
cd "$(dirname "$0")/.."
release=${1:-ea0653d} checkout=$PWD
# In this workspace's own folder, cargo would take the old packages for today's of the same names.
export CARGO_TARGET_DIR=$checkout/target/released
old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT

if git show "$release:public-api.txt" | grep -vxFf public-api.txt; then
    echo "those items were released" >&2
    exit 1
fi

git archive "$release" Cargo.toml examples tests/{Cargo.toml,src,tests/contract,run-example} | tar -xmC "$old"
cp Cargo.lock "$old"
cd "$old"
# Its other members test or are the library's own parts, which are no promise.
sed -i -e '/^members/,/^]/c members = ["tests", "tests/run-example", "examples/*"]' \
    -e "s|path = \"runtime\"|path = \"$checkout/runtime\"|" Cargo.toml
sed -i -e '/^indicial-oracle/d' -e '/^\[\[test\]\]/,/^$/d' tests/Cargo.toml
cargo test --workspace "${@:2}"
cargo run --example tour "${@:2}"
