"""Time indicial beside its peers, print the tables, and draw the chart.

pip install -r benches/requirements.txt
python benches/run.py            # the main table, on 2 threads
python benches/run.py --full     # and the tables that vary it, and the scenarios
python benches/run.py --applications
python benches/run.py --loops
python benches/run.py --programs
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import loops
import peers
import report

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
ROUNDS = 3


def output(command: list[str], **variables: str) -> str:
    peers.log(
        "$ " + " ".join([*(f"{name}={value}" for name, value in variables.items()), *command])
    )
    environment = os.environ | variables
    return subprocess.run(
        command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def build(*flags: str) -> str:
    """Return the path of the benchmark's executable."""
    lines = output(
        [
            "cargo",
            "build",
            "-p",
            "indicial-bench",
            "--message-format=json-render-diagnostics",
            *flags,
        ]
    )
    return next(
        str(path)
        for line in reversed(lines.splitlines())
        if (path := json.loads(line).get("executable"))
    )


def ours(executable: str, threads: int, *flags: str, executor: str = "") -> report.Figures:
    """Run with the default allocator: only the peers get `--tuned-malloc`."""
    figures: report.Figures = defaultdict(dict)
    for line in output(
        [executable, *flags], RAYON_NUM_THREADS=str(threads), INDICIAL_CPU=executor
    ).splitlines():
        record = json.loads(line)
        figures[record["name"]][record["key"]] = record["value"]
    return figures


def theirs(threads: int) -> report.Figures:
    command = [
        sys.executable,
        "benches/peers.py",
        "--threads",
        str(threads),
        "--tuned-malloc",
        "--json",
    ]
    document = json.loads(output(command))
    peers.log(", ".join(f"{name} {version}" for name, version in document["versions"].items()))
    return {
        name: {peer: result["ms"] for peer, result in results.items()}
        for name, results in document["results"].items()
    }


def lowest(rounds: Sequence[report.Figures]) -> report.Figures:
    return {
        name: {key: min(figures[name][key] for figures in rounds) for key in first}
        for name, first in rounds[0].items()
    }


def report_variants(title: str, runs: dict[str, Callable[[], report.Figures]]) -> None:
    """Compare each run with the first. They take turns, so that a busy spell spoils no column."""
    rounds = [[run() for run in runs.values()] for _ in range(ROUNDS)]
    plain, *others = (lowest(own) for own in zip(*rounds, strict=True))
    report.section(
        title, report.relative_rates(plain, dict(zip(list(runs)[1:], others, strict=True)))
    )


def report_other_inputs(release: str, dev: str, threads: int) -> None:
    run = partial(ours, release, threads, "--rounds", "1")
    runs: dict[str, Callable[[], report.Figures]] = {
        "plain": run,
        "odd sizes": partial(run, "--variant", "odd"),
        "transposed": partial(run, "--variant", "transposed"),
        "AVX2": partial(run, executor="avx2"),
        "portable": partial(run, executor="portable"),
        "dev build": partial(ours, dev, threads, "--rounds", "1", "--unchecked"),
    }
    report_variants("Other inputs and executors", runs)


def model_folder(name: str) -> str:
    """Download a model, and return its folder."""
    from huggingface_hub import hf_hub_download

    files = [hf_hub_download(name, file) for file in ("config.json", "model.safetensors")]
    return str(Path(files[0]).parent)


def peer_script(script: str, threads: int, *names: str) -> report.Figures:
    """This changes the environment of every later process, so it comes after all of ours."""
    peers.limit_threads(threads)
    peers.tune_malloc()
    return {
        name: json.loads(output([sys.executable, f"benches/{script}", str(threads), name]))
        for name in names
    }


def report_gradients(figures: report.Figures, threads: int) -> None:
    rivals = peer_script("training_peers.py", threads, "torch", "inductor", "jax")
    step = {"perceptron": figures.pop("perceptron")}
    report.section("Gradients", report.both_ways(figures))
    report.section("Training", report.scenarios(step, rivals))


def application_times(peer: str, threads: int, folder: str, *flags: str) -> dict[str, float]:
    """This also saves the inputs and the results, which indicial then reads."""
    peers.tune_malloc()
    script = [sys.executable, "benches/application_peers.py", str(threads), peer, folder, *flags]
    times: dict[str, float] = json.loads(output(script))
    del os.environ["GLIBC_TUNABLES"]
    return times


def report_applications(executable: str, threads: int) -> None:
    peers.limit_threads(threads)
    rivals: report.Figures = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as odd:
        flags, rounds = ("--rounds", "1", "--applications"), []
        for _ in range(ROUNDS):
            for peer in peers.PEERS:
                for name, ms in application_times(peer, threads, folder).items():
                    rivals[name][peer] = min(ms, rivals[name].get(peer, ms))
            rounds.append(ours(executable, threads, *flags, folder))
        for peer in ("numpy", "torch"):
            application_times(peer, threads, odd, "--odd")
        plain = lowest(rounds)
        report.section(
            "Applications", report.against_peers(plain, {name: rivals[name] for name in plain})
        )
        report_other_applications(executable, threads, folder, odd)


def report_other_applications(executable: str, threads: int, folder: str, odd: str) -> None:
    run = partial(ours, executable, threads, "--rounds", "1", "--applications")
    runs: dict[str, Callable[[], report.Figures]] = {
        "plain": partial(run, folder),
        "odd sizes": partial(run, odd),
        "transposed": partial(run, folder, "--variant", "transposed"),
        "AVX2": partial(run, folder, executor="avx2"),
    }
    report_variants("Applications, in other ways", runs)


def report_loops(executable: str, threads: int) -> None:
    """torch.compile is left out: it unrolls a Python loop, and takes minutes over one of these."""
    peers.limit_threads(threads)
    rivals: report.Figures = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        rounds = []
        for _ in range(ROUNDS):
            for peer in ("numpy", "torch", "jax", "numba"):
                for name, ms in application_times(peer, threads, folder, "--loops").items():
                    rivals[name][peer] = min(ms, rivals[name].get(peer, ms))
            rounds.append(
                ours(executable, threads, "--rounds", "1", "--applications", folder, "--loops")
            )
    plain = lowest(rounds)
    rivals["scalar_recurrence"]["rust"] = plain["scalar_recurrence"]["plain"]
    report.section(
        "Ranges and loops", report.against_peers(plain, {name: rivals[name] for name in plain})
    )
    each = {
        name: 1e6 * plain[name]["ms"] / count for name, count in loops.scores_visited(2048).items()
    }
    rows = [
        [f"`{name}`", report.digits(ns), f"{ns / each['dense_attention']:.2f}"]
        for name, ns in each.items()
    ]
    report.section("Attention", [["Workload", "ns for each score", "Times the dense"], *rows])


def report_programs(executable: str, threads: int) -> None:
    peers.limit_threads(threads)
    with tempfile.TemporaryDirectory() as folder:

        def peer(name: str) -> dict[str, float]:
            peers.tune_malloc()
            figures: dict[str, float] = json.loads(
                output([sys.executable, "benches/program_peers.py", str(threads), name, folder])
            )
            del os.environ["GLIBC_TUNABLES"]
            return figures

        turns = [
            (
                ours(executable, threads, "--programs", folder),
                {name: peer(name) for name in ("torch", "inductor", "jax")},
            )
            for _ in range(ROUNDS)
        ]
        differences = peer("agreement")
    plain, rivals = (lowest(side) for side in zip(*turns, strict=True))
    own = {name: plain[name]["step"] for name in ("gpt", "classifier")} | {
        "megabytes": plain["gpt"]["megabytes"]
    }
    rows = [[key, *(report.digits(side[key]) for side in (own, *rivals.values()))] for key in own]
    report.section("Programs", [["", "indicial", *rivals], *rows])
    rows = [
        [key, f"{value:.3g}"]
        for key, value in (plain["tape"] | plain["einsum"] | differences).items()
    ]
    report.section("The tape, einsum, and the differences from PyTorch", [["", ""], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--full",
        action="store_true",
        help="add one thread, other executors, variants and scenarios",
    )
    parser.add_argument("--gradients", action="store_true", help="time only the gradients")
    parser.add_argument("--applications", action="store_true", help="time only the applications")
    parser.add_argument("--loops", action="store_true", help="time only the ranges and loops")
    parser.add_argument("--programs", action="store_true", help="time only the tape and einsum")
    arguments = parser.parse_args()
    threads: int = arguments.threads

    if arguments.programs:
        report_programs(build("--release"), threads)
        return
    if arguments.applications or arguments.loops:
        (report_loops if arguments.loops else report_applications)(build("--release"), threads)
        return
    release = build("--release", "--features", "rust-peers")
    if arguments.gradients:
        report_gradients(ours(release, threads, "--gradients"), threads)
        return
    dev = build() if arguments.full else ""
    quick = ("--rounds", "1")
    # Whole rounds in turn, so that a busy spell of the machine cannot spoil all of one side's.
    turns = [
        (theirs(threads), ours(release, threads, *quick, "--baselines")) for _ in range(ROUNDS)
    ]
    rivals, plain = (lowest(side) for side in zip(*turns, strict=True))
    report.section(f"On {threads} threads", report.against_peers(plain, rivals))
    (ROOT / "docs" / "speed.svg").write_text(report.chart(plain, rivals, threads))
    if not arguments.full:
        return

    report_other_inputs(release, dev, threads)
    os.environ["INDICIAL_MINILM"] = model_folder("sentence-transformers/all-MiniLM-L6-v2")
    os.environ["INDICIAL_GPT2"] = model_folder("distilbert/distilgpt2")
    scenarios, single = ours(release, threads, "--scenarios"), ours(release, 1, *quick)
    report_gradients(ours(release, threads, "--gradients"), threads)
    names = ("numpy", "torch", "jax", "onnxruntime", "transformers")
    rivals = peer_script("scenario_peers.py", threads, *names)
    report.section("Scenarios", report.scenarios(scenarios, rivals))
    report.section("On 1 thread", report.against_peers(single, theirs(1)))


if __name__ == "__main__":
    main()
