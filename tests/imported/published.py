"""Files as their makers published them, with what onnxruntime makes of ordinary inputs."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from graphs import Array, Case, recorded, session


def downloaded(repository: str, path: str) -> onnx.ModelProto:
    from huggingface_hub import hf_hub_download

    return onnx.load(hf_hub_download(repository, path))


def case_of(name: str, model: onnx.ModelProto, runs: list[list[Array]], tolerance: float) -> Case:
    runner = session(model)
    return Case(name, model, [recorded(runner, inputs, (0, tolerance)) for inputs in runs])


def piper_cases() -> Iterator[Case]:
    """With its noise scales at 0, and its length scale at 1."""
    model = downloaded(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    random, runs = np.random.default_rng(0), []
    for count in (20, 100):
        # Each phoneme is followed by a pad.
        ids = np.ravel([random.integers(14, 60, count), np.zeros(count, np.int64)], "F")
        ids = np.concatenate([[1, 0], ids, [2]])
        runs.append([ids[None], np.array([len(ids)]), np.array([0, 1, 0], np.float32)])
    yield case_of("piper", model, runs, 1e-3)


def quantised_minilm_cases() -> Iterator[Case]:
    """A code that rounds the other way changes all that follows, so the whole is held only to the
    difference between onnxruntime's own levels of optimisation."""
    model = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    random, plain = np.random.default_rng(0), session(model)
    batches = [random.integers(1000, 30000, shape) for shape in [(1, 16), (32, 128)]]
    runs = [[ids, ids * 0 + 1, ids * 0] for ids in batches]
    optimised = onnxruntime.InferenceSession(model.SerializeToString())
    first, second = (recorded(own, runs[1], (0, 0)).outputs[0] for own in (plain, optimised))
    yield case_of("quantised_minilm", model, runs, 2 * np.abs(first - second).max())

    # Given the same floats, each quantised product gives the same integers.
    nodes = model.graph.node
    makers = {name: node for node in nodes for name in node.output}
    products = [node for node in nodes if node.op_type == "MatMulInteger"]
    sources = list(dict.fromkeys(makers[node.input[0]].input[0] for node in products))
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sources)
    floats = recorded(session(tapped), runs[0], (0, 0)).outputs[-len(sources) :]
    quantisers = [node for node in nodes if node.op_type == "DynamicQuantizeLinear"]
    read = {name for node in products for name in node.input}
    graph = onnx.helper.make_graph(
        quantisers + products,
        "products",
        [
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
            for name, array in zip(sources, floats, strict=True)
        ],
        [onnx.ValueInfoProto(name=node.output[0]) for node in products],
        [weight for weight in model.graph.initializer if weight.name in read],
    )
    alone = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
    yield case_of("quantised_products", alone, [floats], 0)


def whisper_cases() -> Iterator[Case]:
    """The decoder's first run has no cache, and its second has the one that the first made."""
    sound = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)
    model = downloaded("Xenova/whisper-tiny", "onnx/encoder_model.onnx")
    encoder = case_of("whisper_encoder", model, [[sound]], 2e-3)
    yield encoder

    model = downloaded("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    heard = encoder.runs[0].outputs[0]
    empty: np.ndarray = np.zeros((1, 6, 0, 64), np.float32)
    first = [np.array([[50258, 50259, 50359]]), heard, *[empty] * 16, np.array([False])]
    cache = recorded(session(model), first, (0, 0)).outputs[1:17]
    second = [np.array([[50363]]), heard, *cache, np.array([True])]
    yield case_of("whisper_decoder", model, [first, second], 2e-3)
