"""Time a training step of a 784-512-10 perceptron at batch 256, and print JSON.

    python training_peers.py THREADS torch|inductor|jax

The rules are those of `peers.py`. Each peer needs a process of its own.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import peers
from scenario_peers import best_ms

RATE = 1e-3
Step = Callable[[], object]


def data() -> tuple[list[peers.Array], peers.Array, peers.Array]:
    """Return the parameters, the inputs and the labels."""
    import numpy as np

    random = np.random.default_rng(0)
    shapes = [(784, 512), (512,), (512, 10), (10,)]
    parameters = [random.standard_normal(shape, dtype=np.float32) / 30 for shape in shapes]
    return parameters, random.standard_normal((256, 784), np.float32), random.integers(0, 10, 256)


def torch_steps(threads: int, *, compiled: bool) -> list[Step]:
    import torch

    torch.set_num_threads(threads)
    arrays, inputs, labels = data()
    parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
    plain = [torch.tensor(array) for array in arrays]
    x, label = torch.tensor(inputs), torch.tensor(labels)

    def loss_of(parameters: list[Any]) -> Any:
        w1, b1, w2, b2 = parameters
        scores = torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2)
        return torch.nn.functional.cross_entropy(scores, label)

    forward = torch.compile(loss_of) if compiled else loss_of

    def with_autograd() -> Any:
        loss = forward(parameters)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-RATE)
        return loss

    def as_one_graph() -> Any:
        gradients, loss = torch.func.grad_and_value(loss_of)(plain)
        for parameter, gradient in zip(plain, gradients, strict=True):
            parameter.sub_(gradient, alpha=RATE)
        return loss

    return [with_autograd, torch.compile(as_one_graph) if compiled else as_one_graph]


def jax_steps() -> list[Step]:
    import jax

    jax.config.update("jax_platforms", "cpu")
    parameters, x, label = jax.tree.map(jax.numpy.array, data())

    def loss_of(parameters: list[Any], x: Any, label: Any) -> Any:
        w1, b1, w2, b2 = parameters
        scores = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jax.numpy.take_along_axis(scores, label[:, None], axis=1).mean()

    def update(parameters: list[Any], x: Any, label: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(parameters, x, label)
        return jax.tree.map(lambda w, g: w - RATE * g, parameters, gradients), loss

    jitted = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        parameters[:], loss = jax.block_until_ready(jitted(parameters, x, label))
        return loss

    return [step]


def main() -> None:
    threads, name = int(sys.argv[1]), sys.argv[2]
    steps = jax_steps() if name == "jax" else torch_steps(threads, compiled=name == "inductor")
    print(json.dumps({"step": min(best_ms(step) for step in steps)}))


if __name__ == "__main__":
    main()
