"""Import some well-known models, check them, and time them beside onnxruntime.

pip install -r benches/requirements.txt
python benches/imported.py [MODEL...]
"""

import json
import os
import re
import sys
import time
from functools import partial
from pathlib import Path

import peers
import report
from run import ROOT, output

THREADS = 2
ROUNDS = 5
MODELS = ["resnet", "mobilenet", "vit", "piper", "quantised_minilm", "minilm"]
# How many of each model's recorded runs are timed.
RUNS = 2


def build(name: str, folder: Path) -> tuple[str, float]:
    """Return the path of the tests, and the seconds that importing and compiling took."""
    output([sys.executable, "tests/imported/cases.py", str(folder), name], INDICIAL_REFERENCE="")
    command = [
        "cargo",
        "test",
        "--release",
        "-p",
        "indicial-imported",
        "--no-run",
        "--message-format=json",
    ]
    output(command)
    start = time.monotonic()
    lines = output(command, INDICIAL_ONNX=str(folder)).splitlines()
    paths = [path for line in lines if (path := json.loads(line).get("executable"))]
    return paths[-1], time.monotonic() - start


def their_times(folder: Path, runs: int) -> list[float]:
    import onnxruntime
    from safetensors.numpy import load_file

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    recorded = [load_file(folder / f"run{number}.safetensors") for number in range(runs)]
    feeds = [
        {info.name: run[f"input{n}"] for n, info in enumerate(session.get_inputs())}
        for run in recorded
    ]
    return [peers.median_ms(partial(session.run, None, feed), 1.0) for feed in feeds]


def main() -> None:
    os.environ.pop("INDICIAL_ONNX", None)
    rows = [["Model", "Input", "indicial", "onnxruntime", "Ratio", "Build, s"]]
    for name in sys.argv[1:] or MODELS:
        folder = ROOT / "target" / f"onnx-{name}"
        tests, seconds = build(name, folder)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            printed = output(
                [tests, "--nocapture", "--exact", name],
                INDICIAL_TIME="1",
                RAYON_NUM_THREADS=str(THREADS),
            )
            ours.append(re.findall(r"time (\[.*\]) (\S+)", printed))
            theirs.append(their_times(folder / name, RUNS))
        for run in range(RUNS):
            own, rival = (
                min(float(times[run][1]) for times in ours),
                min(times[run] for times in theirs),
            )
            figures = [report.digits(own), report.digits(rival), f"**{rival / own:.2f}**"]
            rows.append([name, ours[0][run][0], *figures, f"{seconds:.0f}"])
    report.section("Imported models", rows)


if __name__ == "__main__":
    main()
