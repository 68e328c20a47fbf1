"""The bake-off's mass and diffusion operators, through the user's own libceed.so."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import POINTER, byref, c_double, c_int, c_ssize_t, c_void_p

import numpy as np

from job import Array, Bound, Job, Library

# Values of CeedMemType, CeedCopyMode and CeedNormType.
HOST, COPY, NORM_2 = 0, 0, 1


def pointer(array: Array) -> object:
    return array.ctypes.data_as(c_void_p)


class Libceed(Library):
    def __init__(self, path: str | None, gpu: bool) -> None:
        super().__init__(gpu)
        if path is None:
            raise FileNotFoundError("--libceed names no libceed.so")
        self.dll, self.ceed, self.held = ctypes.CDLL(path), c_void_p(), ExitStack()
        resource = "/gpu/cuda/gen" if gpu else "/cpu/self/avx/blocked"
        self.call("Init", resource.encode(), byref(self.ceed))
        numbers = [c_int() for _ in range(3)]
        self.call("GetVersion", *map(byref, numbers), None)
        self.version = f"{'.'.join(str(number.value) for number in numbers)} as {resource}"

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.dll, f"Ceed{name}")(*arguments):
            raise RuntimeError(f"Ceed{name} gave error {status}")

    def constant(self, name: str) -> c_void_p:
        return c_void_p.in_dll(self.dll, f"CEED_{name}")

    def create(self, kind: str, how: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        self.call(f"{kind}Create{how}", self.ceed, *arguments, byref(made))
        self.held.callback(self.call, f"{kind}Destroy", byref(made))
        return made

    def vector(self, values: Array) -> c_void_p:
        made = self.create("Vector", "", c_ssize_t(values.size))
        self.call("VectorSetArray", made, HOST, COPY, pointer(values))
        return made

    def read(self, vector: c_void_p, length: int) -> Array:
        values = POINTER(c_double)()
        self.call("VectorGetArrayRead", vector, HOST, byref(values))
        copied = np.ctypeslib.as_array(values, (length,)).copy()
        self.call("VectorRestoreArrayRead", vector, byref(values))
        return copied

    def bind(self, job: Job) -> Bound:
        u, node, w, up, *derivative = (x.values() for x in job.inputs)
        elements, (q, p) = len(node), up.shape
        factors = w[0].size // q**3
        gradient = derivative[0] @ up if derivative else np.zeros((q, p))
        unused = pointer(np.zeros(q))
        basis = self.create(
            "Basis", "TensorH1", 3, 1, p, q, pointer(up), pointer(gradient), unused, unused
        )
        nodes = self.create(
            "ElemRestriction",
            "",
            elements,
            p**3,
            1,
            1,
            c_ssize_t(u.size),
            HOST,
            COPY,
            pointer(node),
        )
        strides = (c_int * 3)(1, q**3, factors * q**3)
        points = self.create(
            "ElemRestriction", "Strided", elements, q**3, factors, c_ssize_t(w.size), strides
        )
        name, prefix = (b"Poisson3DApply", b"d") if derivative else (b"MassApply", b"")
        none, active = self.constant("QFUNCTION_NONE"), self.constant("VECTOR_ACTIVE")
        pointwise = self.create("QFunction", "InteriorByName", name)
        operator = self.create("Operator", "", pointwise, none, none)
        weights = self.vector(w)
        self.call("OperatorSetField", operator, prefix + b"u", nodes, basis, active)
        self.call(
            "OperatorSetField", operator, b"qdata", points, self.constant("BASIS_NONE"), weights
        )
        self.call("OperatorSetField", operator, prefix + b"v", nodes, basis, active)
        source, target = self.vector(u), self.vector(u)
        request = self.constant("REQUEST_IMMEDIATE")

        def launch() -> None:
            self.call("OperatorApply", operator, source, target, request)

        def norm(_: None) -> None:
            self.call("VectorNorm", target, NORM_2, byref(c_double()))

        # libCEED has no call that only waits for the GPU.
        wait: Callable[[None], object] = norm if self.gpu else id
        return Bound(launch, wait, lambda _: [self.read(target, u.size)])

    def release(self) -> None:
        self.held.close()
