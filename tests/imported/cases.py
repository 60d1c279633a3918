"""Write ONNX models with inputs and expected outputs, for the tests of this package.

pip install numpy onnx onnxruntime safetensors huggingface_hub    # and timm, for resnet
python tests/imported/cases.py FOLDER [node] [reference] [graphs] [random] [minilm] [resnet]

The reference cases and the sentence model's embeddings come from `$INDICIAL_REFERENCE`. The node
cases are the `onnx` package's own. Every other expected value is onnxruntime's.
"""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from graphs import Array, Case, Run, parsed, recorded, session
from node_tests import node_cases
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
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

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


def resnet_cases() -> Iterator[Case]:
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    with tempfile.TemporaryDirectory() as folder:
        path, shapes = f"{folder}/model.onnx", [{0: "batch"}]
        example = (torch.zeros(2, 3, 224, 224),)
        torch.onnx.export(network, example, path, input_names=["image"], dynamic_shapes=shapes)
        model = onnx.load(path)
    random, runner = np.random.default_rng(0), session(model)
    images = [random.standard_normal((count, 3, 224, 224), np.float32) for count in (1, 8)]
    yield Case("resnet", model, [recorded(runner, [image], (0, 1e-4)) for image in images])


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
        "resnet": resnet_cases(),
    }
    lines = [write(case, arguments.folder) for name in arguments.sets for case in sets[name]]
    (arguments.folder / "index.txt").write_text("".join(lines))
    print(f"wrote {len(lines)} cases")


if __name__ == "__main__":
    main()
