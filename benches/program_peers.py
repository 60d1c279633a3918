"""Time training steps of the models in the examples `train_gpt` and `train`, and print JSON.

    python program_peers.py THREADS torch|inductor|jax FOLDER
    python program_peers.py THREADS agreement FOLDER

The folder is what `indicial-bench --programs` filled. The rules are those of `peers.py`.
"""

import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scenario_peers import best_ms

RATE = 1e-3
LAYERS = 4
Weights = dict[str, Any]
Step = Callable[[], Any]


def classifier() -> tuple[Weights, list[Any]]:
    random = np.random.default_rng(0)
    shapes = {
        "edges": (16, 1, 3, 3),
        "edge_bias": (16,),
        "parts": (32, 16, 3, 3),
        "part_bias": (32,),
        "classes": (32, 6),
    }
    weights = {
        name: random.standard_normal(shape, np.float32) / 10 for name, shape in shapes.items()
    }
    return weights, [random.random((64, 1, 16, 16), np.float32), random.integers(0, 6, 64)]


def torch_gpt(w: Weights, texts: Any) -> Any:
    import torch.nn.functional as f

    def norm(x: Any, name: str) -> Any:
        return f.layer_norm(x, x.shape[-1:], w[name])

    x = f.embedding(texts[:, :-1], w["symbols"]) + w["places"]
    for layer in (f"layers.{n}." for n in range(LAYERS)):
        qkv = w[layer + "qkv"]
        y = (norm(x, layer + "gains.0") @ qkv.flatten(1)).unflatten(2, qkv.shape[1:])
        q, k, v = y.permute(2, 0, 3, 1, 4)
        heads = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + heads.transpose(1, 2).flatten(2) @ w[layer + "output"].flatten(0, 1)
        x = x + f.gelu(norm(x, layer + "gains.1") @ w[layer + "up"]) @ w[layer + "down"]
    return f.cross_entropy((norm(x, "gain") @ w["symbols"].T).flatten(0, 1), texts[:, 1:].flatten())


def torch_classifier(w: Weights, pixels: Any, labels: Any) -> Any:
    import torch.nn.functional as f

    x = f.max_pool2d(f.conv2d(pixels, w["edges"], w["edge_bias"], padding=1), 2).relu()
    x = f.conv2d(x, w["parts"], w["part_bias"]).amax((2, 3)).relu()
    return f.cross_entropy(x @ w["classes"], labels)


def torch_step(
    loss_of: Callable[..., Any], weights: Weights, data: list[Any], *, clips: bool
) -> Step:
    """This replaces the arrays in `weights` with the tensors that it trains."""
    import torch

    weights.update(
        {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    )
    adam, tensors = (
        torch.optim.AdamW(weights.values(), RATE, fused=True),
        [*map(torch.tensor, data)],
    )

    def step() -> Any:
        adam.zero_grad()
        loss = loss_of(weights, *tensors)
        loss.backward()
        if clips:
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        adam.step()
        return loss.item()

    return step


def jax_gpt(w: Weights, texts: Any) -> Any:
    import jax
    import jax.numpy as jnp

    def norm(x: Any, name: str) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w[name]

    x = w["symbols"][texts[:, :-1]] + w["places"]
    for layer in (f"layers.{n}." for n in range(LAYERS)):
        y = jnp.einsum("btm,mchd->cbthd", norm(x, layer + "gains.0"), w[layer + "qkv"])
        x += jnp.einsum(
            "bthd,hdm->btm", jax.nn.dot_product_attention(*y, is_causal=True), w[layer + "output"]
        )
        x += (
            jax.nn.gelu(norm(x, layer + "gains.1") @ w[layer + "up"], approximate=False)
            @ w[layer + "down"]
        )
    return -jnp.take_along_axis(
        jax.nn.log_softmax(norm(x, "gain") @ w["symbols"].T), texts[:, 1:, None], 2
    ).mean()


def jax_classifier(w: Weights, pixels: Any, labels: Any) -> Any:
    import jax

    x = jax.lax.conv(pixels, w["edges"], (1, 1), "SAME").reshape(-1, 16, 8, 2, 8, 2).max((3, 5))
    x = jax.lax.conv(jax.nn.relu(x + w["edge_bias"][:, None, None]), w["parts"], (1, 1), "VALID")
    scores = jax.nn.log_softmax(jax.nn.relu(x.max((2, 3)) + w["part_bias"]) @ w["classes"])
    return -jax.numpy.take_along_axis(scores, labels[:, None], 1).mean()


def jax_step(
    loss_of: Callable[..., Any], weights: Weights, data: list[Any], *, clips: bool
) -> Step:
    import jax
    import jax.numpy as jnp

    def update(state: Any, data: list[Any]) -> Any:
        w, m, v, count = state
        loss, g = jax.value_and_grad(loss_of)(w, *data)
        if clips:
            norm = jnp.sqrt(sum(jnp.vdot(own, own) for own in g.values()))
            g = {name: own * jnp.minimum(1, 1 / (norm + 1e-6)) for name, own in g.items()}
        m = {name: 0.9 * m[name] + 0.1 * g[name] for name in w}
        v = {name: 0.999 * v[name] + 0.001 * g[name] ** 2 for name in w}
        rate, bias = RATE / (1 - 0.9**count), 1 - 0.999**count
        w = {
            name: w[name] * (1 - 0.01 * RATE) - rate * m[name] / (jnp.sqrt(v[name] / bias) + 1e-8)
            for name in w
        }
        return [w, m, v, count + 1], loss

    moments = [jax.tree.map(jnp.zeros_like, weights) for _ in range(2)]
    state, data = (
        [jax.tree.map(jnp.array, weights), *moments, jnp.float32(1)],
        [*map(jnp.array, data)],
    )
    jitted = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        state[:], loss = jax.block_until_ready(jitted(state, data))
        return loss

    return step


def agreement(folder: Path) -> dict[str, float]:
    """The greatest differences from PyTorch. A gradient's is over its own greatest element."""
    import torch

    def gaps(theirs: Weights, file: str) -> list[tuple[float, float]]:
        pairs = [
            (theirs[name].detach().numpy(), own) for name, own in load_file(folder / file).items()
        ]
        return [(float(abs(a - b).max()), float(abs(a).max())) for a, b in pairs]

    weights, run = load_file(folder / "first"), load_file(folder / "run")
    step = torch_step(torch_gpt, weights, [run["texts"]], clips=True)
    torch_gpt(weights, torch.tensor(run["texts"])).backward()
    slopes = gaps({name: own.grad for name, own in weights.items()}, "slopes")
    losses = float(abs(np.array([step() for _ in run["losses"]]) - run["losses"]).max())
    return {
        "gradients": max(gap / size for gap, size in slopes),
        "20 losses": losses,
        "weights after them": max(gaps(weights, "last"))[0],
    }


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    threads, name, folder = int(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    losses: list[Callable[..., Any]]
    if name == "jax":
        import jax

        jax.config.update("jax_platforms", "cpu")
        make, losses = jax_step, [jax_gpt, jax_classifier]
    else:
        import torch

        torch.set_num_threads(threads)
        make, losses = torch_step, [torch_gpt, torch_classifier]
    if name == "agreement":
        print(json.dumps(agreement(folder)))
        return
    if name == "inductor":
        losses = [*map(torch.compile, losses)]
    # The small model goes first, so that the memory of the library itself is not counted.
    figures = {"classifier": best_ms(make(losses[1], *classifier(), clips=False))}
    before, texts = peak_megabytes(), load_file(folder / "run")["texts"]
    figures["gpt"] = best_ms(make(losses[0], load_file(folder / "first"), [texts], clips=True))
    print(json.dumps(figures | {"megabytes": peak_megabytes() - before}))


if __name__ == "__main__":
    main()
