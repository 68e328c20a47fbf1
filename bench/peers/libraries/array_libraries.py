"""The libraries that run the formulas of formulas.py, each at full precision."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import adjoints
import fields_first
import fields_second
import formulas
from job import Array, Bound, Job, Library, Module, Operand


def formula(job: Job, xp: Module) -> Callable[..., Any]:
    functions = vars(formulas) | vars(fields_first) | vars(fields_second) | vars(adjoints)
    return partial(functions[job.formula], xp)


class Numpy(Library):
    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]
        self.version = f"{np.__version__} on {blas['name']} {blas['version']}"

    def bind(self, job: Job) -> Bound:
        return Bound(partial(formula(job, np), *(np.array(x.values()) for x in job.inputs)))


class Jax(Library):
    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ["JAX_PLATFORMS"] = "cuda" if gpu else "cpu"
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.version = jax, f"{jax.__version__} on {jax.default_backend()}"
        self.compiled: dict[str, Callable[..., Any]] = {}

    def compile(self, job: Job) -> None:
        shapes = (self.jax.ShapeDtypeStruct(x.shape, x.dtype) for x in job.inputs)
        function = self.jax.jit(formula(job, self.jax.numpy))
        self.compiled[job.key] = function.lower(*shapes).compile()

    def bind(self, job: Job) -> Bound:
        values = (x.values() if self.gpu else np.array(x.values()) for x in job.inputs)
        launch = partial(self.compiled[job.key], *map(self.jax.device_put, values))
        return Bound(launch, self.jax.block_until_ready, xp=self.jax.numpy)


class Torch(Library):
    """Eager, so on a GPU it calls cuBLAS, cuDNN, cuSPARSE, cuSOLVER and CUB."""

    def __init__(self, gpu: bool) -> None:
        super().__init__(gpu)
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.torch, self.version, self.device = torch, torch.__version__, "cuda" if gpu else "cpu"

    def function(self, job: Job) -> Callable[..., Any]:
        return formula(job, self.torch)

    def bind(self, job: Job) -> Bound:
        inputs = (self.torch.from_numpy(x.values()).to(self.device, copy=True) for x in job.inputs)
        wait = (lambda _: self.torch.cuda.synchronize()) if self.gpu else id
        return Bound(partial(self.function(job), *inputs), wait, xp=self.torch)

    def release(self) -> None:
        if self.gpu:
            self.torch.cuda.empty_cache()


class TorchCompile(Torch):
    """`compile` only fills the disk cache, so that `bind` tunes the kernels on an idle device."""

    def __init__(self, gpu: bool) -> None:
        # The binary starts several of these processes, so each needs no pool of its own.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        super().__init__(gpu)
        from torch._inductor import config, utils

        config.autotune_local_cache = False
        self.forget_kernels = utils.clear_caches

    def function(self, job: Job) -> Callable[..., Any]:
        # This also keeps it from its limit on recompilations, past which it would run eagerly.
        self.torch.compiler.reset()
        self.forget_kernels()
        compiled: Callable[..., Any] = self.torch.compile(super().function(job), dynamic=False)
        return compiled

    def compile(self, job: Job) -> None:
        def zeros(x: Operand) -> Array:
            return self.torch.zeros(x.shape, dtype=getattr(self.torch, x.dtype), device=self.device)

        # Zeros have no Cholesky factor, but the function is compiled by then.
        with contextlib.suppress(self.torch.linalg.LinAlgError):
            self.function(job)(*map(zeros, job.inputs))
        self.release()
