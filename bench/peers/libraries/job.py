"""What the benchmark binary asks of a library, and what a library makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
Module = Any


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: list[int]
    # The file that holds an input's values. There is none while a library compiles.
    path: str | None = None
    # The flat positions at which an output is compared.
    probes: Sequence[int] = ()

    def values(self) -> Array:
        return np.memmap(self.path, self.dtype, "c", shape=tuple(self.shape))


@dataclass(frozen=True)
class Job:
    formula: str
    # Which of the library's ways to run it, if it has several.
    label: str
    inputs: list[Operand]
    outputs: list[Operand]

    @staticmethod
    def of(fields: dict[str, Any]) -> "Job":
        inputs, outputs = ([Operand(**x) for x in fields[side]] for side in ("inputs", "outputs"))
        return Job(fields["formula"], fields["label"], inputs, outputs)

    @property
    def key(self) -> str:
        return f"{self.formula} {self.label} {[(x.dtype, x.shape) for x in self.inputs]}"


def as_tuple(result: object) -> tuple[Array, ...]:
    return result if isinstance(result, tuple) else (result,)


@dataclass(frozen=True)
class Bound:
    """A job with its inputs on the device."""

    # Starts one call.
    launch: Callable[[], Any]
    # Waits for the call that gave this result.
    wait: Callable[[Any], object] = id
    # The outputs of the call that gave this result, as arrays of `xp`.
    outputs: Callable[[Any], Sequence[Array]] = as_tuple
    xp: Module = np


class Library:
    """The constructor imports the library, so that a missing one costs only its own figures."""

    version: str

    def __init__(self, gpu: bool) -> None:
        self.gpu = gpu

    def compile(self, job: Job) -> None:
        """Does what takes long and needs no inputs, while other libraries do the same."""

    def bind(self, job: Job) -> Bound:
        raise NotImplementedError

    def release(self) -> None:
        """Frees what the last job held."""
