"""The `euler` example in JAX: the same scheme, mesh, steps and vortex."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import legendre

Array = Any
GAMMA, LENGTH, STRENGTH = 1.4, 16.0, 5.0
STAGES = [
    (0.0, 1432997174477 / 9575080441755),
    (-567301805773 / 1357537059087, 5161836677717 / 13612068292357),
    (-2404267990393 / 2016746695238, 1720146321549 / 2090206949498),
    (-3550918686646 / 2091501179385, 3134564353537 / 4481467310338),
    (-1275806237668 / 842570457699, 2277821191437 / 14882151754819),
]
# A state is a list of four arrays: density, the two momenta and energy.
State = list[Array]
# A name, the start, one step, and the error after some steps.
Variant = tuple[str, State, Callable[[State], State], Callable[[State, int], float]]


def pressure(q: State) -> Array:
    return (GAMMA - 1) * (q[3] - 0.5 * (q[1] * q[1] + q[2] * q[2]) / q[0])


def flux(q: State) -> State:
    u, p = q[1] / q[0], pressure(q)
    return [q[1], u * q[1] + p, u * q[2], u * (q[3] + p)]


def speed(q: State) -> Array:
    return abs(q[1] / q[0]) + jnp.sqrt(GAMMA * pressure(q) / q[0])


def rusanov(a: State, b: State) -> State:
    fastest = jnp.maximum(speed(a), speed(b))
    return [
        0.5 * (f + g - fastest * (y - x)) for f, g, x, y in zip(flux(a), flux(b), a, b, strict=True)
    ]


def swap(q: State) -> State:
    return [q[0], q[2], q[1], q[3]]


def stepper(
    matrices: list[Array], dt: float, axes: str, contraction: str, stores: bool
) -> Callable[[State], State]:
    """`axes` orders x, y, i and j in memory. With `stores`, no flux is computed twice."""
    weak, ends, lift = matrices
    keep = jax.lax.optimization_barrier if stores else lambda values: values

    def apply(matrix: Array, f: Array, node: int) -> Array:
        if contraction == "einsum" and matrix.shape[1] > 1:
            return jnp.einsum(f"{axes[node]}m,{axes.replace(axes[node], 'm')}->{axes}", matrix, f)
        shape = [-1 if axis == node else 1 for axis in range(4)]
        rows = jnp.split(f, matrix.shape[1], node)
        return sum(column.reshape(shape) * row for column, row in zip(matrix.T, rows, strict=True))

    def along(q: State, element: int, node: int) -> State:
        first, last = ([apply(end[None], x, node) for x in q] for end in ends)
        left = keep(rusanov([jnp.roll(x, 1, element) for x in last], first))
        right = [jnp.roll(face, -1, element) for face in left]
        return [
            apply(weak, f, node) + apply(lift[:, :1], a, node) + apply(lift[:, 1:], b, node)
            for f, a, b in zip(keep(flux(q)), left, right, strict=True)
        ]

    def step(q: State) -> State:
        x, y, i, j = map(axes.index, "xyij")
        rate = [0.0] * 4
        for a, b in STAGES:
            parts = zip(rate, along(q, x, i), swap(along(swap(q), y, j)), strict=True)
            rate = [a * old + f + g for old, f, g in parts]
            q = [own + b * dt * change for own, change in zip(q, rate, strict=True)]
            q, rate = jax.lax.optimization_barrier((q, rate))
        return q

    return step


def vortex(x: Array, y: Array, t: float) -> State:
    x, y = (x - t) % LENGTH - LENGTH / 2, (y - 0.5 * t) % LENGTH - LENGTH / 2
    swirl = STRENGTH / (2 * np.pi) * jnp.exp(0.5 * (1 - x * x - y * y))
    temperature = 1 - (GAMMA - 1) / (2 * GAMMA) * swirl * swirl
    density, u, v = temperature ** (1 / (GAMMA - 1)), 1 - swirl * y, 0.5 + swirl * x
    energy = density * (temperature / (GAMMA - 1) + 0.5 * (u * u + v * v))
    return [density, density * u, density * v, energy]


def variants(order: int, side: int) -> Iterator[Variant]:
    """Each way to write it."""
    n, h = order + 1, LENGTH / side
    nodes, w = legendre.leggauss(n)
    basis = np.linalg.inv(legendre.legvander(nodes, order))
    slopes, ends = legendre.legval(nodes, legendre.legder(basis)), legendre.legval([-1, 1], basis)
    matrices = [2 / h * slopes * w / w[:, None], ends.T, 2 / h * ends * [1, -1] / w[:, None]]
    places, dt = h * (jnp.arange(side)[:, None] + (nodes + 1) / 2), h / (4 * n * n)
    ways = itertools.product(["ijxy", "xyij"], ["unrolled", "einsum"], [False, True])
    for axes, contraction, stores in ways:
        x, y, area = (
            jnp.einsum(f"xi,yj->{axes}", *jnp.broadcast_arrays(a, b, places)[:2])
            for a, b in [(places, 1.0), (1.0, places), (h / 2 * w, h / 2 * w)]
        )

        def error(q: State, steps: int, x: Array = x, y: Array = y, area: Array = area) -> float:
            return float(jnp.sqrt(jnp.sum(area * (q[0] - vortex(x, y, steps * dt)[0]) ** 2)))

        name = f"{axes}, {contraction}, fluxes {'stored' if stores else 'fused'}"
        yield name, vortex(x, y, 0), stepper(matrices, dt, axes, contraction, stores), error
