"""Time one library for the benchmark binary, which sends and receives lines of JSON.

The first line lists jobs to compile, and its answer is the library's version. Each later line is
a job to time at once, while nothing else uses the device.
"""

import argparse
import gc
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from array_libraries import Jax, Numpy, Torch, TorchCompile
from halide_pipelines import Halide
from job import Bound, Job, Library
from libceed import Libceed

# As in ../../src/device.rs.
SAMPLES, SAMPLE_SECONDS, SLOW_SECONDS, GPU_REST_SECONDS = 5, 0.005, 0.5, 0.035
MOST_CALLS = 64
# A CPU library's threads spin this long after a call, and would slow the next contender.
SPIN_SECONDS = 0.2


def batch(bound: Bound, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count - 1):
        bound.launch()
    bound.wait(bound.launch())
    return time.perf_counter() - start


def seconds(bound: Bound, gpu: bool) -> float:
    """The median time of a call."""
    once = batch(bound, 1)
    if once > SLOW_SECONDS:
        return once
    count = min(MOST_CALLS, math.ceil(SAMPLE_SECONDS / once))

    def on_cpu() -> float:
        return batch(bound, count) / count

    def on_gpu() -> float:
        """A difference leaves out the time to start a batch and to hear of its end."""
        time.sleep(GPU_REST_SECONDS)
        batch(bound, 1)
        short, long = batch(bound, count), batch(bound, 3 * count)
        return (long - short) / (2 * count)

    return statistics.median(on_gpu() if gpu else on_cpu() for _ in range(SAMPLES))


def digest(bound: Bound, job: Job) -> list[list[float]]:
    """For each output, its mean magnitude and then its values at the probes."""
    xp, digests = bound.xp, []
    for output, wanted in zip(bound.outputs(bound.launch()), job.outputs, strict=True):
        if list(output.shape) != wanted.shape:
            raise ValueError(f"an output has the shape {output.shape}, not {wanted.shape}")
        flat = output.reshape(-1)
        mean = float(xp.abs(flat).sum(dtype=xp.float64)) / len(flat)
        digests.append([mean, *(float(flat[at]) for at in wanted.probes)])
    return digests


def measure(library: Library, job: Job) -> dict[str, object]:
    bound = library.bind(job)
    return {"digest": digest(bound, job), "seconds": [seconds(bound, library.gpu)]}


def outcome(work: Callable[[], object]) -> dict[str, Any]:
    try:
        return {"Ok": json.loads(json.dumps(work(), allow_nan=False))}
    except Exception as failure:  # The table lists it, and the other jobs still run.
        return {"Err": f"{type(failure).__name__}: {failure}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("device", choices=("gpu", "cpu"))
    parser.add_argument("--libceed")
    options = parser.parse_args()
    libraries: dict[str, Callable[[bool], Library]] = {
        "jax": Jax,
        "torch": Torch,
        "torch-compile": TorchCompile,
        "numpy": Numpy,
        "halide": Halide,
        "libceed": partial(Libceed, options.libceed),
    }
    # What libraries print must not get among the answers.
    answer = partial(print, file=os.fdopen(os.dup(1), "w"), flush=True)
    os.dup2(2, 1)

    jobs = [Job.of(job) for job in json.loads(sys.stdin.readline())]
    try:
        library = libraries[options.library](options.device == "gpu")
    except (ImportError, OSError, RuntimeError) as failure:
        answer(json.dumps({"Err": f"{type(failure).__name__}: {failure}"}))
        return
    compiled = {job.key: outcome(partial(library.compile, job)) for job in jobs}
    answer(json.dumps({"Ok": library.version}))

    for line in sys.stdin:
        job = Job.of(json.loads(line))
        result = compiled[job.key]
        if "Ok" in result:
            result = outcome(partial(measure, library, job))
        gc.collect()
        library.release()
        if not library.gpu:
            time.sleep(SPIN_SECONDS)
        answer(json.dumps(result))


if __name__ == "__main__":
    main()
