"""Time products in 16 and 8 bits beside PyTorch and onnxruntime, and a Llama beside llama.cpp.

pip install -r benches/requirements.txt
python benches/low_precision.py LLAMA_CPP_PROGRAMS MODEL.gguf

The folder holds `llama-bench`, `llama-quantize` and `llama-perplexity`. The file is SmolLM2-135M-Instruct,
from llama.cpp's `convert_hf_to_gguf.py --outtype f32`.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peers
import report
from run import ROOT, build, lowest, model_folder, ours, output

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = {"f32": "F32", "bf16": "BF16", "q8": "Q8_0", "q4": "Q4_0"}
THREADS = 2
ROUNDS = 3
# As in `src/low_precision.rs`.
ROWS = (1, 4, 16, 64, 256, 1024)
SIDE = 2048
# Perplexity is taken over so many texts of so many tokens, from this project's manual.
TEXTS, TOKENS = 16, 512


def integer_product(x: Any, w: Any) -> Callable[[], Any]:
    """The matrix is a constant of the graph, so onnxruntime packs it only once."""
    import onnx
    import onnxruntime

    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT32, None)],
        [onnx.numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return partial(
        onnxruntime.InferenceSession(model.SerializeToString(), options).run, None, {"x": x}
    )


def product_times(peer: str) -> report.Figures:
    """Each peer's best of both layouts, and for onnxruntime of both signs."""
    import torch

    torch.set_num_threads(THREADS)
    times: report.Figures = {"i8": {}, "bf16": {}}
    for rows in ROWS:
        x, w = (torch.randint(-128, 128, (n, SIDE), dtype=torch.int8) for n in (rows, SIDE))
        if peer == "torch":
            y, v = x.bfloat16(), w.bfloat16()
            calls = {
                "i8": [partial(torch._int_mm, x, own) for own in (w, w.T)],
                "bf16": [partial(torch.mm, y, own) for own in (v, v.T)],
            }
        else:
            calls = {
                "i8": [partial(integer_product(own.numpy(), w.numpy())) for own in (x, x.byte())]
            }
        for name, options in calls.items():
            times[name][str(rows)] = min(peers.median_ms(call, 0.3) for call in options)
    return times


def report_products(run: Callable[..., report.Figures]) -> None:
    def theirs(peer: str) -> report.Figures:
        figures: report.Figures = json.loads(output([sys.executable, __file__, "--peer", peer]))
        return figures

    turns = [
        (run("--only", "i8,bf16", "--rounds", "1"), theirs("torch"), theirs("onnxruntime"))
        for _ in range(ROUNDS)
    ]
    own, torch, runtime = (lowest(side) for side in zip(*turns, strict=True))
    rows = [
        [
            "Type",
            "Rows",
            "PyTorch",
            "onnxruntime",
            "`w[o, i]`",
            "Ratio",
            "`w[i, o]`",
            "Ratio",
            "Panels",
            "Ratio",
        ]
    ]
    for name in torch:
        for count, ms in torch[name].items():
            best = min(ms, runtime[name].get(count, ms))
            row = [name, count, report.digits(ms), report.digits(runtime[name].get(count))]
            for layout in ("rows", "columns", "panels"):
                time = own[name][f"{count} by {layout}"]
                row += [report.digits(time), f"**{best / time:.2f}**"]
            rows.append(row)
    report.section("Products, in ms", rows)
    report.section(
        "Streams and blocks, in ms", report.scenarios(run("--only", "vector,blocks"), {})
    )


def write_texts(folder: Path) -> None:
    import numpy
    from transformers import AutoTokenizer

    pages = ("tutorial", "surprises", "gradients", "errors", "training", "ecosystem", "import")
    text = "".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    (folder / "text.txt").write_text(text, encoding="utf-8")
    ids = AutoTokenizer.from_pretrained(MODEL)(text).input_ids[: TEXTS * TOKENS]
    numpy.save(folder / "texts.npy", numpy.array(ids, numpy.uint32).reshape(TEXTS, TOKENS))


def their_rates(programs: Path, file: Path) -> dict[str, float]:
    flags = ["-t", str(THREADS), "-p", "256", "-n", "64", "-r", "3", "-o", "json"]
    prompt, decoding = json.loads(output([str(programs / "llama-bench"), "-m", str(file), *flags]))
    return {"prompt": prompt["avg_ts"], "decoding": decoding["avg_ts"]}


def their_perplexity(programs: Path, file: Path, text: Path) -> float:
    flags = ["-t", str(THREADS), "-c", str(TOKENS), "--chunks", str(TEXTS), "--no-escape"]
    command = [str(programs / "llama-perplexity"), "-m", str(file), "-f", str(text), *flags]
    printed = subprocess.run(command, check=True, capture_output=True, text=True)
    return float(re.findall(r"PPL = ([\d.]+)", printed.stdout + printed.stderr)[-1])


def report_model(
    run: Callable[..., report.Figures], programs: Path, source: Path, folder: Path
) -> None:
    os.environ["INDICIAL_LLAMA"] = model_folder(MODEL)
    ratios = []
    rows = [
        [
            "Weights",
            *["Prompt", "llama.cpp", "Ratio"],
            *["Decoding", "llama.cpp", "Ratio"],
            "MB",
            "Perplexity",
            "llama.cpp",
        ]
    ]
    for name, theirs in FORMATS.items():
        file, workload = folder / "model.gguf", f"llama_{name}"
        output([str(programs / "llama-quantize"), str(source), str(file), theirs])
        turns = [
            (run("--only", workload)[workload], their_rates(programs, file)) for _ in range(ROUNDS)
        ]
        row = [f"`{name}`"]
        for key in ("prompt", "decoding"):
            own, rival = (
                max(figures[key] for figures in side) for side in zip(*turns, strict=True)
            )
            ratios.append(own / rival)
            row += [report.digits(own), report.digits(rival), f"**{own / rival:.2f}**"]
        write_texts(folder)
        perplexities = (
            run("--only", workload)[workload]["perplexity"],
            their_perplexity(programs, file, folder / "text.txt"),
        )
        (folder / "texts.npy").unlink()
        rows.append(
            [*row, report.digits(turns[0][0]["megabytes"]), *(f"{own:.2f}" for own in perplexities)]
        )
    report.section(
        f"Tokens a second; the mean ratio is {statistics.geometric_mean(ratios):.2f}", rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "programs", type=Path, nargs="?", help="without it, only the products are timed"
    )
    parser.add_argument("model", type=Path, nargs="?", default="smollm2-f32.gguf")
    parser.add_argument("--no-products", action="store_true")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    peers.limit_threads(THREADS)
    if arguments.peer:
        print(json.dumps(product_times(arguments.peer)))
        return
    with tempfile.TemporaryDirectory() as folder:
        run = partial(ours, build("--release"), THREADS, "--low-precision", folder)
        if arguments.programs:
            report_model(run, arguments.programs.resolve(), arguments.model.resolve(), Path(folder))
        if not arguments.no_products:
            report_products(run)


if __name__ == "__main__":
    main()
