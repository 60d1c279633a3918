#!/usr/bin/env bash
# Runs the folder that `gpu_bundle.sh` makes: `run.sh test`, `run.sh bench [--only NAME,..]`, or both.
set -euo pipefail
cd "$(dirname "$0")"

# Without a toolkit, NVRTC and its headers may have come with PyTorch.
wheels=$(python3 -c 'import nvidia; print(nvidia.__path__[0] + "/cu13")' 2>/dev/null || true)
if [ -z "${CUDA_PATH:-}" ] && [ ! -d /usr/local/cuda/include ] && [ -d "$wheels/include" ]; then
    export CUDA_PATH=$wheels
fi
toolkit=${CUDA_PATH:-/usr/local/cuda}
export LD_LIBRARY_PATH=$toolkit/lib64:$toolkit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

status=0
if [ "${1:-test}" = test ]; then
    ./gpu || status=1
    INDICIAL_DIVERT=gpu ./contract --skip pass_two_to_the_thirty_two --skip few_heads_at_a_time || status=1
fi
if [ "${1:-bench}" = bench ]; then
    python3 gpu_peers.py ./indicial-bench "${@:2}" || status=1
fi
exit $status
