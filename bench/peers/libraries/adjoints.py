"""The libraries' own reverse mode, on the formulas of formulas.py. The last input is the cotangent."""

from collections.abc import Callable

import formulas
from job import Array, Module


def pulled_back(xp: Module, function: Callable[[Array], Array], at: Array, seed: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.func.vjp(function, at)[1](seed)[0]
    import jax

    return jax.vjp(function, at)[1](seed)[0]


def semlap3d_vjp(xp: Module, u: Array, g: Array, d: Array, seed: Array) -> Array:
    return pulled_back(xp, lambda u: formulas.laplacian(xp, u, g, d), u, seed)


def stencil_vjp(xp: Module, u: Array, seed: Array) -> Array:
    def stencil(u: Array) -> Array:
        c, sides = slice(1, -1), (slice(None, -2), slice(2, None))
        return sum(u[s, c, c] + u[c, s, c] + u[c, c, s] for s in sides) - 6 * u[c, c, c]

    return pulled_back(xp, stencil, u, seed)


def wave25_vjp(xp: Module, u: Array, old: Array, speed: Array, w: Array, seed: Array) -> Array:
    return pulled_back(xp, lambda u: formulas.wave25(xp, u, old, speed, w), u, seed)


def nbody_vjp(xp: Module, x: Array, mass: Array, seed: Array) -> Array:
    return pulled_back(xp, lambda x: formulas.nbody(xp, x, mass), x, seed)


def softmax_vjp(xp: Module, a: Array, seed: Array) -> Array:
    """Each library's own softmax has a derivative that was written by hand."""
    if xp.__name__ == "torch":
        return pulled_back(xp, lambda a: xp.softmax(a, 1), a, seed)
    import jax

    return pulled_back(xp, jax.nn.softmax, a, seed)
