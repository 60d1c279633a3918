"""Small graphs from text, with what onnxruntime makes of random inputs."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime

Array = Any
Sizes = dict[str, int]

# The run-time sizes in each run.
SIZES: list[Sizes] = [{"B": 2, "S": 6, "T": 7}, {"B": 1, "S": 9, "T": 4}]
DECLARATION = r"(\w+)\[([\w, ]*)\] (\w+)(?: in (-?\d+)\.\.(-?\d+))?"


@dataclass
class Run:
    inputs: list[Array]
    # None are given if the run should fail.
    outputs: list[Array]
    # Relative and absolute.
    tolerance: tuple[float, float]


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    runs: list[Run]


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def recorded(
    runner: onnxruntime.InferenceSession, inputs: list[Array], tolerance: tuple[float, float]
) -> Run:
    feed = {info.name: array for info, array in zip(runner.get_inputs(), inputs, strict=True)}
    state = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        return Run(inputs, runner.run(None, feed), tolerance)
    except (state.Fail, state.InvalidArgument, state.RuntimeException):
        return Run(inputs, [], tolerance)


def sample(declaration: tuple[str, ...], sizes: Sizes) -> Array:
    dtype, dims, name, low, high = declaration
    shape = [sizes.get(dim) or int(dim) for dim in dims.replace(",", " ").split()]
    random = np.random.default_rng(zlib.crc32(f"{name}{shape}".encode()))
    if "float" in dtype and not low:
        return np.array(random.standard_normal(shape), dtype)
    return np.array(random.integers(int(low or 0), int(high or 2), shape), dtype)


def model_of(
    declarations: list[tuple[str, ...]], lines: list[str], opset: int, sizes: Sizes
) -> onnx.ModelProto:
    """The graph with these of its sizes fixed."""
    inputs, constants, nodes = [], [], []
    for declaration in declarations:
        (_, dims, name, _, _), array = declaration, sample(declaration, SIZES[0])
        shape = [
            int(dim) if dim.isdigit() else sizes.get(dim, dim)
            for dim in dims.replace(",", " ").split()
        ]
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        if name.startswith("w"):
            constants.append(onnx.numpy_helper.from_array(array, name))
        else:
            inputs.append(onnx.helper.make_tensor_value_info(name, element, shape))

    def constant(match: re.Match[str]) -> str:
        numbers = [float(x) if "." in x else int(x) for x in re.findall(r"[-\d.]+", match[0])]
        array = np.array(numbers, np.float32 if "." in match[0] else np.int64)
        name = f"constant{len(constants)}"
        constants.append(
            onnx.numpy_helper.from_array(array if "[" in match[0] else array.reshape(()), name)
        )
        return name

    for line in lines:
        head, arguments = line.rsplit("(", 1)
        arguments = re.sub(r"\[[^]]*\]|(?<!\w)-?[\d.]+", constant, arguments)
        nodes.append(onnx.parser.parse_node(f"{head}({arguments}"))
    names = [name for node in nodes for name in node.output if name.startswith("y")]
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    graph = onnx.helper.make_graph(nodes, "case", inputs, outputs, constants)
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=10
    )


def parsed(text: str) -> Iterator[Case]:
    """The cases of one paragraph of `graphs.txt`."""
    heading, *lines = text.strip().splitlines()
    name, opset = heading.split(":")[0].split()
    declarations = re.findall(DECLARATION, heading)
    inputs = [declaration for declaration in declarations if not declaration[2].startswith("w")]
    model = model_of(declarations, lines, int(opset), {})
    runner, tolerance = session(model), (2e-3, 2e-3) if "float16" in heading else (1e-4, 1e-5)
    runs = [recorded(runner, [sample(one, sizes) for one in inputs], tolerance) for sizes in SIZES]
    if all(bool(run.outputs) == name.endswith("fails") for run in runs):
        raise ValueError(f"onnxruntime disagrees with the name `{name}`")
    yield Case(f"{name}_dynamic", model, runs)
    if runs[0].outputs:
        yield Case(f"{name}_static", model_of(declarations, lines, int(opset), SIZES[0]), runs[:1])
