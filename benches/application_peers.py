"""Time one peer on the workloads of `applications.py` or `loops.py`, and print JSON.

    python application_peers.py THREADS numpy|torch|inductor|jax|numba FOLDER [--loops] [--odd] [--only A,B]

The rules are those of `peers.py`, with SciPy counted as NumPy. Each workload's inputs and its first
result are left in FOLDER, where later peers and indicial check theirs.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import peers
from applications import APPLICATIONS, Array, Inputs, Kernel
from loops import LOOPS

SECONDS = 0.3


def bind(peer: str, threads: int, kernel: Kernel, inputs: list[Array]) -> Callable[[], Array]:
    if peer == "numba":
        import numba

        numba.set_num_threads(threads)
    if peer in ("numpy", "numba"):
        return lambda: np.ascontiguousarray(kernel(np, *inputs))
    if peer == "jax":
        import jax

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        jitted, arrays = jax.jit(partial(kernel, jax.numpy)), [jax.numpy.array(x) for x in inputs]
        return lambda: jitted(*arrays).block_until_ready()

    import torch

    torch.set_num_threads(threads)
    tensors = [torch.from_numpy(x) for x in inputs]

    def run(*given: Array) -> Array:
        return kernel(torch, *given).contiguous()

    if peer == "inductor":
        torch.compiler.reset()
        return partial(torch.compile(run, dynamic=False), *tensors)
    return partial(run, *tensors)


def check(result: Array, reference: Path) -> None:
    found = np.asarray(result)
    if not reference.exists():
        np.save(reference, found)
    wanted = np.load(reference)
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"{reference.stem}: {found.dtype} {found.shape} is not the first peer's")
    if wanted.dtype.kind in "iu":
        agrees = np.array_equal(found, wanted)
    else:
        allowed = peers.TOLERANCE[wanted.real.dtype.name] * np.abs(wanted).max()
        agrees = bool(np.abs(found - wanted).max() <= allowed)
    if not agrees:
        raise ValueError(f"{reference.stem} differs from the first peer's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("threads", type=int)
    parser.add_argument("peer", choices=[*peers.PEERS, "numba"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--odd", action="store_true")
    parser.add_argument("--loops", action="store_true")
    parser.add_argument("--only")
    arguments = parser.parse_args()
    family = "torch" if arguments.peer == "inductor" else arguments.peer
    times, table = {}, LOOPS if arguments.loops else APPLICATIONS
    for name in arguments.only.split(",") if arguments.only else table:
        application = table[name]
        inputs = application.inputs(Inputs(arguments.odd))
        for number, array in enumerate(inputs):
            np.save(arguments.folder / f"{name}.{number}.npy", array)
        medians = []
        common = None if family == "numba" else application.common
        for kernel in filter(None, [common, application.own.get(family)]):
            call = bind(arguments.peer, arguments.threads, kernel, inputs)
            check(call(), arguments.folder / f"{name}.npy")
            medians.append(peers.median_ms(call, SECONDS))
        if medians:
            times[name] = min(medians)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
