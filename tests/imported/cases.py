"""Write ONNX models with inputs and expected outputs, for the tests of this package.

pip install numpy onnx onnxruntime safetensors huggingface_hub
python tests/imported/cases.py FOLDER SET...

The sets are node, reference, graphs and random; minilm, quantised_minilm, piper and whisper, which
are downloaded; and exports, resnet, mobilenet and vit, which also need timm and onnxscript.

The reference cases and the sentence model's embeddings come from `$INDICIAL_REFERENCE`. The node
cases are the `onnx` package's own. Every other expected value is onnxruntime's.
"""

import argparse
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from graphs import Array, Case, Run, parsed, recorded, session
from node_tests import node_cases
from published import downloaded, piper_cases, quantised_minilm_cases, whisper_cases
from random_graphs import random_cases
from safetensors.numpy import save_file

# The inputs that an importer may require to be constants.
BOUNDS = {"axes", "axis", "pads", "starts", "ends", "steps"}


def reference_file(name: str) -> str:
    return (Path(os.environ["INDICIAL_REFERENCE"]) / name).read_text()


def reference_cases() -> Iterator[Case]:
    for case in map(json.loads, reference_file("onnx.jsonl").splitlines()):
        inputs, outputs = (
            {
                tensor["name"]: np.array(
                    [float(x) if isinstance(x, str) else x for x in tensor["data"]], tensor["dtype"]
                ).reshape(tensor["shape"])
                for tensor in case[side]
            }
            for side in ("inputs", "outputs")
        )
        names = list(inputs)
        if case["op"] == "Pad" and len(names) == 3 and names[2] == "axes":
            names.insert(2, "")
        constants = [onnx.numpy_helper.from_array(inputs.pop(n), n) for n in names if n in BOUNDS]
        declared = (
            [
                onnx.helper.make_tensor_value_info(
                    name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in side.items()
            ]
            for side in (inputs, outputs)
        )
        node = onnx.helper.make_node(case["op"], names, list(outputs), **case["attributes"])
        graph = onnx.helper.make_graph([node], "case", *declared, constants)
        opset = onnx.helper.make_opsetid("", case["opset"])
        run = Run(list(inputs.values()), list(outputs.values()), (1e-3, 1e-7))
        yield Case(
            f"reference_{case['id']}", onnx.helper.make_model(graph, opset_imports=[opset]), [run]
        )


def graph_cases() -> Iterator[Case]:
    """Each graph twice: with run-time sizes, and with those of its first run."""
    for text in (Path(__file__).parent / "graphs.txt").read_text().split("\n\n")[1:]:
        yield from parsed(text)


def minilm_cases() -> Iterator[Case]:
    """The model as it is, and with the pooling after it that gives the reference's embeddings."""
    model = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

    def batch(rows: list[list[int]]) -> list[Array]:
        ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
        return [ids, (ids > 0).astype(np.int64), ids * 0]

    random, runner = np.random.default_rng(0), session(model)
    shapes = [(1, 16), (32, 128), (3, 1), (1, 512), (1, 513)]
    batches = [batch(random.integers(1000, 30000, shape).tolist()) for shape in shapes]
    yield Case("minilm", model, [recorded(runner, inputs, (0, 1e-4)) for inputs in batches])
    if not os.environ.get("INDICIAL_REFERENCE"):
        return

    pooled = onnx.ModelProto()
    pooled.CopyFrom(model)
    pooling = [
        "present = Cast <to = 1> (attention_mask)",
        "column = Unsqueeze <axes = [2]> (present)",
        "kept = Mul (last_hidden_state, column)",
        "total = ReduceSum <axes = [1], keepdims = 0> (kept)",
        "length = ReduceL2 <axes = [1]> (total)",
        "embedding = Div (total, length)",
    ]
    pooled.graph.node.extend(map(onnx.parser.parse_node, pooling))
    pooled.graph.output[0].CopyFrom(onnx.ValueInfoProto(name="embedding"))
    sentences = json.loads(reference_file("models.json"))["minilm"]["cases"]
    runs = [
        Run(
            batch([sentence["token_ids"] for sentence in some]),
            [np.array([sentence["embedding"] for sentence in some], np.float32)],
            (0, 1e-4),
        )
        for some in [sentences, *([sentence] for sentence in sentences)]
    ]
    yield Case("minilm_pooled", pooled, runs)


def from_pytorch(name: str) -> Iterator[Case]:
    import exports

    yield from exports.export_cases() if name == "exports" else exports.timed_classifier(name)


def write(case: Case, folder: Path) -> str:
    """Return the case's line in the index."""
    name = case.name.lower().replace("-", "minus")
    shutil.rmtree(folder / name, ignore_errors=True)
    (folder / name).mkdir(parents=True)
    onnx.save(case.model, folder / name / "model.onnx")
    for number, run in enumerate(case.runs):
        tensors = {"tolerance": np.array(run.tolerance, np.float64)}
        for side, arrays in (("input", run.inputs), ("output", run.outputs)):
            tensors |= {f"{side}{n}": np.array(array, order="C") for n, array in enumerate(arrays)}
        save_file(tensors, folder / name / f"run{number}.safetensors")
    return f"{name} {len(case.runs[0].inputs)} {len(case.model.graph.output)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=["graphs", "random"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 15], help="of the random graphs")
    parser.add_argument("--only", default="", help="a pattern for the names of the node cases")
    arguments = parser.parse_args()
    sets = {
        "reference": reference_cases(),
        "node": node_cases(arguments.only),
        "graphs": graph_cases(),
        "random": random_cases(range(*arguments.seeds)),
        "minilm": minilm_cases(),
        "quantised_minilm": quantised_minilm_cases(),
        "piper": piper_cases(),
        "whisper": whisper_cases(),
    } | {name: from_pytorch(name) for name in ("exports", "resnet", "mobilenet", "vit")}
    lines = [write(case, arguments.folder) for name in arguments.sets for case in sets[name]]
    (arguments.folder / "index.txt").write_text("".join(lines))
    print(f"wrote {len(lines)} cases")


if __name__ == "__main__":
    main()
