"""Ordinary networks, as both of PyTorch's exporters write them with dynamic axes."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import timm
import torch
from graphs import Case, recorded, session
from torch import Tensor, nn
from torch.nn import functional

Shape = tuple[int, ...]


class Network(nn.Module):
    """A function of some layers and of the inputs."""

    def __init__(self, function: Callable[..., object], **layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleDict(layers)

    def forward(self, *inputs: Tensor) -> object:
        return self.function(self.layers, *inputs)


@dataclass
class Export:
    network: nn.Module
    # For each input, the names of its dynamic axes.
    axes: list[dict[int, str]]
    # For each run, the shape of each input. The first run is the exporter's example.
    shapes: list[list[Shape]]


def exported(export: Export, uses_dynamo: bool) -> onnx.ModelProto:
    names = [f"input{n}" for n in range(len(export.axes))]
    example = tuple(map(torch.randn, export.shapes[0]))
    options: dict[str, object]
    if uses_dynamo:
        shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in export.axes]
        is_variadic = isinstance(export.network, Network)
        options = {"dynamic_shapes": [tuple(shapes)] if is_variadic else shapes, "verbose": False}
    else:
        options = {"dynamic_axes": dict(zip(names, export.axes, strict=True)), "opset_version": 14}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, network = f"{folder}/model.onnx", export.network.eval()
        torch.onnx.export(network, example, path, input_names=names, dynamo=uses_dynamo, **options)
        return onnx.load(path)


def case_of(name: str, export: Export, uses_dynamo: bool) -> Case:
    model, random = exported(export, uses_dynamo), np.random.default_rng(0)
    runner = session(model)
    runs = [[random.standard_normal(shape, np.float32) for shape in run] for run in export.shapes]
    return Case(name, model, [recorded(runner, inputs, (1e-4, 1e-4)) for inputs in runs])


def classifier(name: str, batches: list[int], is_pretrained: bool = False) -> Export:
    network = timm.create_model(name, pretrained=is_pretrained)
    if not is_pretrained:
        # Exporters drop biases that are 0, and share those that are equal.
        for parameter in network.parameters():
            parameter.data += 0.01 * torch.randn_like(parameter)
        # One batch sets the statistics, without which the activations would fade to nothing.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
        network.train()(torch.randn(8, 3, 224, 224))
    return Export(network, [{0: "batch"}], [[(batch, 3, 224, 224)] for batch in batches])


def unet(layers: nn.ModuleDict, image: Tensor) -> Tensor:
    fine = layers.down(image).relu()
    coarse = layers.norm(functional.max_pool2d(fine, 2))
    smooth = functional.interpolate(coarse, size=fine.shape[2:], mode="bilinear")
    blocky = functional.interpolate(coarse, scale_factor=2.0)
    return layers.mix(torch.cat([layers.up(coarse), fine, smooth, blocky], 1))


def detector(layers: nn.ModuleDict, image: Tensor) -> tuple[Tensor, Tensor]:
    boxes = layers.head(image).flatten(2).transpose(1, 2)
    scores, best = boxes[..., 0].sigmoid().topk(5, 1)
    chosen = boxes.gather(1, best[..., None].expand(-1, -1, 4))
    return chosen * scores[..., None], boxes[boxes[..., 1] > 0.3]


def decoder(layers: nn.ModuleDict, x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
    query, key, value = (
        layers.project(layers.norm(x)).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
    )
    keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
    places = torch.arange(keys.shape[2])
    is_seen = places <= places[keys.shape[2] - x.shape[1] :, None]
    heard = functional.scaled_dot_product_attention(query, keys, values, is_seen)
    x = x + heard.transpose(1, 2).flatten(2)
    return x + functional.gelu(layers.mix(x), approximate="tanh") * functional.silu(x), keys, values


def small_exports() -> dict[str, Export]:
    def on_images(network: nn.Module) -> Export:
        axes = {0: "batch", 2: "height", 3: "width"}
        return Export(network, [axes], [[(2, 4, 16, 12)], [(1, 4, 24, 8)]])

    def on_sequences(network: nn.Module) -> Export:
        return Export(network, [{0: "batch", 1: "time"}], [[(2, 5, 8)], [(3, 9, 8)]])

    cache = {0: "batch", 2: "past"}
    return {
        "unet": on_images(
            Network(
                unet,
                down=nn.Conv2d(4, 16, 3, padding=1),
                norm=nn.GroupNorm(2, 16),
                up=nn.ConvTranspose2d(16, 16, 2, 2),
                mix=nn.Conv2d(64, 2, 3, padding=1),
            )
        ),
        "detector": on_images(Network(detector, head=nn.Conv2d(4, 4, 1))),
        "roll": on_images(Network(lambda _, x: functional.pixel_unshuffle(x.roll(1, 2), 2))),
        "lstm": on_sequences(
            Network(
                lambda layers, x: layers.run(x)[0],
                run=nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True),
            )
        ),
        "gru": on_sequences(
            Network(lambda layers, x: layers.run(x)[0][:, -1], run=nn.GRU(8, 6, batch_first=True))
        ),
        "encoder_decoder": on_sequences(
            Network(
                lambda layers, x: layers.run(x, x[:, :3]),
                run=nn.Transformer(8, 2, 1, 1, 16, activation="gelu", batch_first=True),
            )
        ),
        "cached_decoder": Export(
            Network(decoder, norm=nn.LayerNorm(8), project=nn.Linear(8, 24), mix=nn.Linear(8, 8)),
            [{0: "batch", 1: "time"}, cache, cache],
            [
                [(batch, time, 8), (batch, 2, past, 4), (batch, 2, past, 4)]
                for batch, time, past in [(2, 3, 5), (1, 1, 7), (1, 4, 0)]
            ],
        ),
    }


def export_cases() -> Iterator[Case]:
    torch.manual_seed(0)
    classifiers = ("mobilenetv3_small_100", "efficientnet_b0", "convnext_atto", "regnety_002")
    exports = small_exports() | {name: classifier(name, [2, 1]) for name in classifiers}
    for name, export in exports.items():
        yield case_of(f"{name}_traced", export, uses_dynamo=False)
        yield case_of(f"{name}_dynamo", export, uses_dynamo=True)


def timed_classifier(name: str) -> Iterator[Case]:
    torch.manual_seed(0)
    full_name = {
        "resnet": "resnet18.a1_in1k",
        "mobilenet": "mobilenetv3_large_100",
        "vit": "vit_small_patch16_224",
    }[name]
    case = case_of(name, classifier(full_name, [8, 1], name == "resnet"), uses_dynamo=True)
    yield Case(name, case.model, case.runs[::-1])
