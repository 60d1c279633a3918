"""Time 2 processes of 1 thread beside one process, and beside mpi4py with NumPy.

pip install -r benches/requirements.txt
python benches/cluster.py [WORKLOAD...]
"""

import json
import math
import sys

from run import ROOT, output

ROUNDS = 3
WORKLOADS = ["heat", "heat_small", "heat_by_steps", "kmeans", "training"]
OURS = [str(ROOT / "target/release/indicial-bench-mpi")]
THEIRS = [sys.executable, str(ROOT / "benches/cluster_peers.py")]


def measure(processes: int, program: list[str], name: str) -> dict[str, float]:
    command = ["mpirun", "-n", str(processes), "--use-hwthread-cpus", *program, name]
    return json.loads(output(command, RAYON_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"))


def row(name: str) -> str:
    sides = [(1, OURS), (2, OURS), (2, THEIRS)]
    rounds = [[measure(*side, name) for side in sides] for _ in range(ROUNDS)]
    one, two, peer = (min(side, key=lambda own: own["ms"]) for side in zip(*rounds, strict=True))
    for other in (one, peer):
        if not math.isclose(two["value"], other["value"], rel_tol=1e-3):
            raise SystemExit(f"{name} gives {two['value']}, not {other['value']}")
    times = " | ".join(f"{side['ms']:.0f}" for side in (one, two, peer))
    ratios = " | ".join(f"**{side['ms'] / two['ms']:.2f}**" for side in (one, peer))
    memory = f"{one['megabytes']:.0f} | {two['megabytes']:.0f}"
    sent = f"{two['bytes']} | {peer['bytes']} | {two['agreements']}"
    return f"| `{name}` | {times} | {ratios} | {sent} | {memory} |"


def main() -> None:
    output(["cargo", "build", "--release", "-p", "indicial-bench", "--features", "mpi"])
    print(
        "| Workload | 1 process | 2 processes | mpi4py on 2 | Over 1 | Over mpi4py "
        "| Bytes | mpi4py's | Agreements | MB on 1 | MB on each of 2 |\n| --- |" + " ---: |" * 10
    )
    for name in sys.argv[1:] or WORKLOADS:
        print(row(name), flush=True)


if __name__ == "__main__":
    main()
