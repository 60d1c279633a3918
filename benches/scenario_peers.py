"""Time the peers of the skinny products and of the sentence model, and print JSON.

    python scenario_peers.py THREADS numpy|torch|jax|onnxruntime

The rules are those of `peers.py`. Each peer needs a process of its own.
"""

import json
import sys
from collections.abc import Callable
from functools import partial

import peers

ROUNDS = 3
SECONDS = 0.3


def best_ms(call: Callable[[], object]) -> float:
    return min(peers.median_ms(call, SECONDS) for _ in range(ROUNDS))


def skinny(name: str, threads: int) -> dict[str, float]:
    import numpy as np

    peer = peers.PEERS[name][1](threads)
    random = np.random.default_rng(0)
    layouts: dict[str, tuple[tuple[int, int], peers.Kernel]] = {
        "io": ((768, 3072), lambda x, w: x @ w),
        "oi": ((3072, 768), lambda x, w: x @ w.T),
    }
    times = {}
    for layout, (shape, kernel) in layouts.items():
        w = random.standard_normal(shape, dtype=np.float32)
        for rows in (1, 2, 4, 8, 16):
            x = random.standard_normal((rows, 768), dtype=np.float32)
            times[f"{layout} {rows}"] = best_ms(peer.bind(kernel, [x, w]))
    return times


def sentence_model(threads: int) -> dict[str, float]:
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options)
    times = {}
    for batch, length in ((1, 16), (32, 128)):
        ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        times[f"{batch}x{length}"] = best_ms(partial(session.run, None, inputs))
    return times


def main() -> None:
    threads, name = int(sys.argv[1]), sys.argv[2]
    print(json.dumps(sentence_model(threads) if name == "onnxruntime" else skinny(name, threads)))


if __name__ == "__main__":
    main()
