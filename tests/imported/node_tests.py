"""The node tests of the `onnx` package, as far as their types are tensors of our elements."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
from graphs import Array, Case, Run

ELEMENTS = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}
# The expected values of these are NumPy's own draws.
RANDOM = {"Bernoulli", "RandomUniformLike"}


def array(value: Array) -> Array:
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def node_cases(pattern: str) -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()
    for test in tests:
        if test.model is None or not test.data_sets or not re.search(pattern, test.name):
            continue
        graph = test.model.graph
        if {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)} - ELEMENTS:
            continue
        if any(node.op_type in RANDOM for node in graph.node):
            continue
        inputs, outputs = ([array(value) for value in side] for side in test.data_sets[0])
        # As in the package's own runner.
        is_coarse = any(output.dtype.name == "bfloat16" for output in outputs)
        tolerance = max(test.rtol, 2**-6) if is_coarse else test.rtol, test.atol
        yield Case(test.name, test.model, [Run(inputs, outputs, tolerance)])
