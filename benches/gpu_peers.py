"""Time indicial's GPU benchmark beside PyTorch, eager and compiled, on a CUDA card.

python gpu_peers.py ./indicial-bench [--only NAME,..]

The operands get the shapes that indicial's side reports, so the two cannot drift apart.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

QUEUED = 10
SAMPLED_SECONDS = 0.3


def nbody(p: Tensor, m: Tensor) -> Tensor:
    d = p[None] - p[:, None]
    r = torch.rsqrt((d * d).sum(-1) + 0.01)
    return ((m * r**3)[..., None] * d).sum(1)


def stencil(x: Tensor) -> Tensor:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def four_index(g: Tensor, c: Tensor) -> Tensor:
    for _ in range(4):
        g = torch.tensordot(g, c, ([0], [0]))
    return g


WORKLOADS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(
        ["matmul", "matmul_f64", "matmul_f16", "matmul_bf16", "matmul_tf32"], torch.matmul
    ),
    **dict.fromkeys(["bmm_small", "matvec", "tiny"], torch.matmul),
    "linear_gelu": lambda x, w, bias: functional.gelu(torch.addmm(bias, x, w), approximate="tanh"),
    "ccsd": lambda t, w: torch.einsum("aeim,mbej->abij", t, w).contiguous(),
    "four_index": four_index,
    **dict.fromkeys(
        ["attention", "attention_bf16"],
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    ),
    "nearest": lambda x, c: ((x[:, None] - c) ** 2).sum(-1).argmin(1),
    "minplus": lambda a, b: (a[:, :, None] + b).amin(1),
    "nbody": nbody,
    "conv2d": functional.conv2d,
    "chain": lambda a, b, c, v: a @ (b @ (c @ v)),
    "softmax": lambda x: x.softmax(1),
    "layernorm": lambda x, g, b: functional.layer_norm(x, g.shape, g, b),
    "elementwise": lambda x, y, z: 1.5 * x + 0.5 * y.tanh() + z * z,
    "sum_cols": lambda x: x.sum(0),
    "argmax_rows": lambda x: x.argmax(1),
    "permute": lambda x: x.permute(3, 2, 1, 0).contiguous(),
    "stencil": stencil,
    "embed": lambda table, ids, pos: table[ids] + pos,
    "copy": torch.clone,
}
TYPES = {
    **dict.fromkeys(["matmul_f64", "ccsd", "four_index"], torch.float64),
    "matmul_f16": torch.float16,
    "matmul_bf16": torch.bfloat16,
    "attention_bf16": torch.bfloat16,
}


def milliseconds(function: Callable[..., Tensor], operands: list[Tensor]) -> float:
    """Return the median time of a call, or infinity if it does not fit the card."""

    def batch() -> float:
        start = time.perf_counter()
        for _ in range(QUEUED):
            function(*operands)
        if operands[0].is_cuda:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / QUEUED

    try:
        batch()
        samples = [batch()]
        while len(samples) < 5 or QUEUED * sum(samples) < SAMPLED_SECONDS:
            samples.append(batch())
    except torch.OutOfMemoryError:
        return float("inf")
    return 1e3 * statistics.median(samples)


def peers(name: str, shapes: list[list[int]], device: str) -> tuple[float, float]:
    torch.backends.cuda.matmul.allow_tf32 = name == "matmul_tf32"
    torch.backends.cudnn.allow_tf32 = False
    dtype = TYPES.get(name, torch.float32)
    operands = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
    if name == "embed":
        operands[1] = torch.randint(shapes[0][0], shapes[1], device=device)
    torch.compiler.reset()
    function = WORKLOADS[name]
    return milliseconds(function, operands), milliseconds(torch.compile(function), operands)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bench", help="the benchmark's executable, built with a GPU feature")
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument("--sizes", choices=["filled", "plain"], default="filled")
    parser.add_argument("--device", default="cuda", help="PyTorch's device")
    arguments = parser.parse_args()

    command = [arguments.bench, "--gpu", arguments.sizes, "--rounds", "1"]
    command += ["--only", f"copy,{arguments.only}"] if arguments.only else []
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    ours: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in map(json.loads, run.stdout.splitlines()):
        ours[record["name"]][record["key"]] = record["value"]
    if "copy" not in ours:
        raise SystemExit("indicial's side did not run")

    copy = ours["copy"]
    bandwidth = copy["bytes"] / min(copy["ms"], *peers("copy", copy["shapes"], arguments.device))
    print(f"PyTorch {torch.__version__}; the best copy moves {bandwidth / 1e6:.0f} GB/s\n")
    print("| Workload | indicial, ms | Eager | Ratio | torch.compile | Ratio | Of a copy |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, figures in ours.items():
        own, times = figures["ms"], peers(name, figures["shapes"], arguments.device)
        cells = [cell for ms in times for cell in (f"{ms:.3g}", f"{ms / own:.2f}")]
        share = f"{figures['bytes'] / own / bandwidth:.0%}" if "bytes" in figures else ""
        print(f"| `{name}` | {own:.3g} | {' | '.join(cells)} | {share} |", flush=True)
    raise SystemExit(run.returncode)


if __name__ == "__main__":
    main()
