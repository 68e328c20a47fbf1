"""What the Loopy schedules for GPUs and CPUs share."""

import math
from collections.abc import Sequence
from typing import Any

import loopy as lp
import numpy as np
import pyopencl.cltypes

from workloads import WORKLOADS

Kernel = Any
Temporary = tuple[str, tuple[int, ...], Any]
LOCAL, PRIVATE = lp.AddressSpace.LOCAL, lp.AddressSpace.PRIVATE

DG_VECTORS = ("DrDsDt", "dx", "dy", "dz")
DG_VOLUME = """
    <> gu = simul_reduce(sum, m, DrDsDt[n,m]*u[k,m])
    <> gv = simul_reduce(sum, m, DrDsDt[n,m]*v[k,m])
    <> gw = simul_reduce(sum, m, DrDsDt[n,m]*w[k,m])
    <> gp = simul_reduce(sum, m, DrDsDt[n,m]*p[k,m])
    rhsu[k,n] = dot(dx[k], gp)
    rhsv[k,n] = dot(dy[k], gp)
    rhsw[k,n] = dot(dz[k], gp)
    rhsp[k,n] = dot(dx[k], gu) + dot(dy[k], gv) + dot(dz[k], gw)
    """


def unrolled(inames: str) -> str:
    return ", ".join(f"{iname}:unr" for iname in inames.split())


def make(
    name: str,
    domain: str | list[str],
    body: str,
    temporaries: Sequence[Temporary] = (),
    *,
    vectors: Sequence[str] = (),
    constant: Sequence[str] = (),
    flat: Sequence[str] = (),
    aligned: bool = True,
    seq_dependencies: bool = False,
) -> Kernel:
    """A kernel over a workload's arrays. `vectors` hold float4, and `flat` have one axis."""
    work = WORKLOADS[name]
    dtype = np.dtype(work.dtype)
    args = []
    for array, extents in work.arrays.items():
        shape = tuple(map(str, extents))
        if array in flat:
            shape = (f"{math.prod(work.shape(array, 1))}{'*K' * ('K' in extents)}",)
        if array in vectors:
            args.append(lp.GlobalArg(array, pyopencl.cltypes.float4, shape=shape[:-1]))
        elif array in constant:
            args.append(lp.ConstantArg(array, dtype, shape=shape))
        else:
            args.append(lp.GlobalArg(array, dtype, shape=shape))
    args.append(lp.ValueArg("K", np.int32))
    for temporary, sizes, space in temporaries:
        # Aligned, so that the driver's compiler can widen neighbouring accesses.
        alignment = 16 if aligned and space == LOCAL else None
        args.append(
            lp.TemporaryVariable(
                temporary, dtype, shape=sizes, address_space=space, alignment=alignment
            )
        )
    return lp.make_kernel(
        domain,
        body,
        args,
        name=name,
        assumptions="K>=1",
        lang_version=(2018, 2),
        seq_dependencies=seq_dependencies,
    )
