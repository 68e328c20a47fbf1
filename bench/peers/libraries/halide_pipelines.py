"""The stencils as Halide pipelines, scheduled by the autoscheduler that a job's label names.

Halide lists an array's axes fastest first, which is the reverse of our order.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from job import Bound, Job, Library, Module

Expr = Any
Func = Any


def func(hl: Module, rank: int, value: Callable[..., Expr]) -> Func:
    axes, defined = tuple(hl.Var(name) for name in "xyz"[:rank]), hl.Func()
    defined[axes] = value(*axes)
    return defined


def jacobi2d(hl: Module, n: int, u: Func) -> Func:
    def value(x: Expr, y: Expr) -> Expr:
        return hl.f64(0.25) * (u[x + 1, y] + u[x + 1, y + 2] + u[x, y + 1] + u[x + 2, y + 1])

    return func(hl, 2, value)


def wave25(hl: Module, n: int, u: Func, old: Func, speed: Func, w: Func) -> Func:
    def value(x: Expr, y: Expr, z: Expr) -> Expr:
        laplacian = sum(
            w[r] * (u[x + 4, y + 4, z + r] + u[x + 4, y + r, z + 4] + u[x + r, y + 4, z + 4])
            for r in range(9)
        )
        return 2 * u[x + 4, y + 4, z + 4] - old[x, y, z] + speed[x, y, z] * laplacian

    return func(hl, 3, value)


def harris(hl: Module, n: int, u: Func) -> Func:
    def smoothed(at: Callable[[int], Expr]) -> Expr:
        return at(0) + 2 * at(1) + at(2)

    def window(a: Func, b: Func) -> Func:
        p = func(hl, 2, lambda x, y: a[x, y] * b[x, y])
        return func(hl, 2, lambda x, y: sum(p[x + i, y + j] for i in range(3) for j in range(3)))

    def value(x: Expr, y: Expr) -> Expr:
        trace = xx[x, y] + yy[x, y]
        return xx[x, y] * yy[x, y] - xy[x, y] * xy[x, y] - hl.f32(0.04) * trace * trace

    gx = func(hl, 2, lambda x, y: smoothed(lambda s: u[x + 2, y + s] - u[x, y + s]))
    gy = func(hl, 2, lambda x, y: smoothed(lambda s: u[x + s, y + 2] - u[x + s, y]))
    xx, yy, xy = window(gx, gx), window(gy, gy), window(gx, gy)
    return func(hl, 2, value)


def blur15(hl: Module, n: int, u: Func, w: Func) -> Func:
    rows = func(hl, 2, lambda x, y: sum(w[s] * u[x + s, y] for s in range(15)))
    return func(hl, 2, lambda x, y: sum(w[r] * rows[x, y + r] for r in range(15)))


def periodic(hl: Module, n: int, u: Func) -> Func:
    wrapped = hl.BoundaryConditions.repeat_image(u, [(0, n)] * 3)

    def value(x: Expr, y: Expr, z: Expr) -> Expr:
        steps = (
            wrapped[x + s, y, z] + wrapped[x, y + s, z] + wrapped[x, y, z + s] for s in (1, -1)
        )
        return sum(steps) - 6 * u[x, y, z]

    return func(hl, 3, value)


PIPELINES: dict[str, Callable[..., Func]] = {
    pipeline.__name__: pipeline for pipeline in (jacobi2d, wave25, harris, blur15, periodic)
}


class Halide(Library):
    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        import halide

        self.hl, self.version = halide, metadata.version("halide")
        self.compiled: dict[str, Callable[..., None]] = {}

    def compile(self, job: Job) -> None:
        hl, target = self.hl, self.hl.get_host_target()
        types = {"float32": hl.Float(32), "float64": hl.Float(64)}
        images = [hl.ImageParam(types[x.dtype], len(x.shape)) for x in job.inputs]
        output = PIPELINES[job.formula](hl, job.outputs[0].shape[0], *images)
        for array, operand in zip([*images, output], job.inputs + job.outputs, strict=True):
            array.set_estimates([(0, extent) for extent in reversed(operand.shape)])
        (plugin,) = Path(hl.install_dir()).glob(f"lib*/libautoschedule_{job.label.lower()}.so")
        hl.load_plugin(str(plugin))
        pipeline, cores = hl.Pipeline(output), len(os.sched_getaffinity(0))
        scheduler = hl.AutoschedulerParams(job.label, {"parallelism": str(cores)})
        pipeline.apply_autoscheduler(target, scheduler)
        self.compiled[job.key] = pipeline.compile_to_callable(images, target)

    def bind(self, job: Job) -> Bound:
        (output,) = (np.full(x.shape, np.nan, x.dtype) for x in job.outputs)
        buffers = map(self.hl.Buffer, [*(np.array(x.values()) for x in job.inputs), output])
        return Bound(partial(self.compiled[job.key], *buffers), outputs=lambda _: [output])
