#!/usr/bin/env bash
# Packages the published crates. Then, outside the checkout, builds and runs a program against
# those packages, and checks it against a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
# A new folder, or cargo may reuse what it unpacked from older packages of the same version.
export CARGO_TARGET_DIR=$outside/target
crates=(indicial-ir indicial-frontend indicial-macros indicial-compiler indicial indicial-import)

# Git on Windows checks a link out as a file that holds its path.
if git ls-files --stage | grep '^120000'; then
    echo "the repository must have no symbolic links" >&2
    exit 1
fi

tree=$(cargo tree --locked -p indicial --edges normal,build --prefix none --format '{p}')
if grep -E '^(burn|candle|cubecl|cudarc|hf-hub|hyper|reqwest|safetensors|tokenizers|tokio|ureq|wgpu)' <<<"$tree"; then
    echo "the default build must not have those crates" >&2
    exit 1
fi

# The program below verifies them, with one build of the dependencies instead of six.
cargo package --locked --allow-dirty --no-verify "${crates[@]/#/--package=}"

# The arguments say where indicial is, and what else the root manifest needs.
write_program() {
    mkdir -p "$outside/program/renamed" && cd "$outside/program"
    cp -r "$checkout/ui-tests/reexported/src" "$checkout/Cargo.lock" .
    cp -r "$checkout/ui-tests/renamed/src" renamed
    manifest='[package]\nname = "%s"\nedition = "2024"\n[dependencies]\n%s\n%s\n'
    printf "$manifest" indicial-renamed "maths = { package = \"indicial\", $1 }" "" >renamed/Cargo.toml
    printf "$manifest" program 'indicial-renamed.path = "renamed"' "${2:-}" >Cargo.toml
}

patches='[patch.crates-io]'
for crate in "${crates[@]}"; do
    mkdir "$outside/$crate"
    tar -xzf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "$outside/$crate" --strip-components=1
    for licence in LICENSE-MIT LICENSE-APACHE; do cmp "$licence" "$outside/$crate/$licence"; done
    [ "$crate" = indicial-import ] || patches+=$'\n'"$crate.path = \"$outside/$crate\""
done
write_program 'version = "*"' "$patches"
cargo run
echo "$patches" >"$outside/patches.toml"
cargo check --manifest-path ../indicial-import/Cargo.toml --config ../patches.toml

# A repository of its own has the uncommitted changes too.
git init --quiet "$outside/repository"
snapshot() { git -C "$checkout" --git-dir "$outside/repository/.git" --work-tree . "$@"; }
snapshot add --all
snapshot -c user.name=check -c user.email=check@example.invalid -c commit.gpgsign=false \
    commit --quiet --message "The working tree"
write_program "git = \"file://$outside/repository\""
cargo check
