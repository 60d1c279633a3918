#!/usr/bin/env bash
# Runs the GPU tests and the benchmark on this machine's GPU, and prints what a bug report needs.
#
#   tools/gpu_report.sh [wgpu|cuda] [plain|filled]
set -uo pipefail
cd "$(dirname "$0")/.."
feature=${1:-wgpu}
log=target/gpu-report.log
mkdir -p target
with() { cargo "$1" --release --locked --features "$feature" "${@:2}"; }

with test -p indicial-tests --test gpu -- --skip nvrtc:: >"$log" 2>&1
status=$?
with run -p indicial-bench -- --gpu "${2:-plain}" >>"$log" 2>&1 || status=1

echo "| Subject | Result |"
echo "|---|---|"
echo "| indicial | $(git describe --always --dirty 2>/dev/null), with \`$feature\` |"
echo "| system | $(uname -sm), $(rustc -V) |"
sed -n -e 's/^running on \(.*\)/| GPU | `\1` |/p' \
    -e 's/^test \(.*\) \.\.\. FAILED/| `\1` | failed |/p' \
    -e 's/^test result: \(.*ignored\);.*/| tests | \1 |/p' \
    -e '/"ms"/s/.*"name": "\([^"]*\)".*"value": \([0-9]*\.\{0,1\}[0-9]\{0,3\}\).*/| `\1` | \2 ms |/p' \
    -e 's/^\([Ee]rror.*\)/| error | \1 |/p' "$log" | awk '!seen[$0]++'
echo
echo "The whole output is in $log."
exit $status
