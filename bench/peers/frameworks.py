"""Check and time JAX and cuBLAS for the benchmark binary.

Prints "ready" once everything is compiled, waits for a line on standard input so that nothing
else is using the device, then prints one JSON list of results.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from workloads import WORKLOADS, Array, Arrays, Workload

SAMPLES, CHECKED_ROWS = 5, 16
JAX_CALLS, CUBLAS_CALLS = 10, 2
POOL = np.random.default_rng(0).uniform(-1, 1, 1_000_003)


@dataclass(frozen=True)
class Prepared:
    make_inputs: Callable[[], Arrays]
    run: Callable[..., Arrays]
    # The seconds that one call on these inputs takes.
    sample: Callable[[Arrays], float]
    to_host: Callable[[Array], Array]


def random_inputs(xp: ModuleType, pool: Array, work: Workload, size: int) -> Arrays:
    pool = pool.astype(work.dtype)
    shapes = (work.shape(array, size) for array in work.inputs)
    return tuple(xp.resize(xp.roll(pool, 7919 * n), shape) for n, shape in enumerate(shapes))


def prepare_jax(work: Workload, size: int, device: str) -> Prepared:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    pool = jax.device_put(POOL, jax.devices(device)[0])
    make = jax.jit(lambda p: random_inputs(jax.numpy, p, work, size)).lower(pool).compile()
    shapes = [
        jax.ShapeDtypeStruct(work.shape(array, size), work.dtype, sharding=pool.sharding)
        for array in work.inputs
    ]
    run = jax.jit(lambda *inputs: work.formula(jax.numpy, *inputs)).lower(*shapes).compile()

    def sample(inputs: Arrays) -> float:
        start = time.perf_counter()
        for _ in range(JAX_CALLS):
            outputs = run(*inputs)
        jax.block_until_ready(outputs)
        return (time.perf_counter() - start) / JAX_CALLS

    return Prepared(lambda: make(pool), run, sample, np.asarray)


def prepare_cublas(work: Workload, size: int, device: str) -> Prepared:
    """CuPy's matrix product is cuBLAS's, in full precision unless CUPY_TF32 is set."""
    import cupy

    def make() -> Arrays:
        shapes = (work.shape(array, size) for array in work.inputs)
        return tuple(cupy.asarray(np.resize(POOL.astype(work.dtype), shape)) for shape in shapes)

    def run(*inputs: Array) -> Arrays:
        return work.formula(cupy, *inputs)

    def sample(inputs: Arrays) -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        # Keeps the device busy while Python enqueues the calls that count.
        run(*inputs)
        start.record()
        for _ in range(CUBLAS_CALLS):
            run(*inputs)
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3 / CUBLAS_CALLS

    return Prepared(make, run, sample, cupy.asnumpy)


def relative_error(name: str, prepared: Prepared, inputs: Arrays, outputs: Arrays) -> float:
    """Compares the last elements, or a product's last rows, with NumPy in double precision."""

    def tail(array: str, values: Array) -> Array:
        shape = WORKLOADS[name].arrays[array]
        if "K" in shape and (name, array) != ("gemm", "b"):
            values = values[(slice(None),) * shape.index("K") + (slice(-CHECKED_ROWS, None),)]
        return prepared.to_host(values).astype("float64")

    work = WORKLOADS[name]
    expected = work.formula(np, *map(tail, work.inputs, inputs))
    pairs = zip(map(tail, work.outputs, outputs), expected, strict=True)
    return float(np.max([np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs]))


def measure(name: str, prepared: Prepared) -> dict[str, float]:
    inputs = prepared.make_inputs()
    error = relative_error(name, prepared, inputs, prepared.run(*inputs))
    seconds = statistics.median(prepared.sample(inputs) for _ in range(SAMPLES))
    return {"error": error, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("gpu", "cpu"))
    parser.add_argument("jobs", nargs="+", metavar="FRAMEWORK:WORKLOAD:SIZE")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["CUPY_TF32"] = "0"
    jobs = [job.split(":") for job in options.jobs]
    preparers = {"jax": prepare_jax, "cublas": prepare_cublas}
    with ThreadPoolExecutor() as threads:
        futures = [
            threads.submit(preparers[framework], WORKLOADS[name], int(size), options.device)
            for framework, name, size in jobs
        ]
    print("ready", flush=True)
    if not sys.stdin.readline():
        return
    results: list[object] = []
    for (_, name, _), future in zip(jobs, futures, strict=True):
        try:
            results.append({"Ok": measure(name, future.result())})
        except Exception as failure:  # One missing framework must not cost the other's figures.
            results.append({"Err": f"{type(failure).__name__}: {failure}"})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
