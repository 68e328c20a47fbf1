"""The `molecules` example in JAX: the same crystal, cells, lists and steps."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
CUTOFF, REACH, STEPS, DT, DENSITY, TEMPERATURE = 2.5, 2.9, 10, 0.005, 0.8442, 1.44
SPACING: float = (4 / DENSITY) ** (1 / 3)
# The least room that the run needs, for a cell's atoms and for an atom's neighbours.
ROOM, MOST = 32, 104
# Positions and velocities, each as three arrays, the list, and whether anything overflowed.
State = tuple[list[Array], list[Array], Array, Array]


@dataclass(frozen=True)
class Liquid:
    """One way to write it."""

    # Unit cells along a side.
    lattice: int
    # The axis of the list that runs over the atoms.
    atoms: int
    # Whether a position is gathered at once, and not one coordinate at a time.
    packs: bool
    compaction: str

    @property
    def width(self) -> float:
        return self.lattice * SPACING

    def nearest(self, d: Array) -> Array:
        return d - self.width * jnp.floor(d * (1 / self.width) + 0.5)

    def pairs(self, x: list[Array], near: Array) -> tuple[list[Array], Array, Array]:
        """Each entry's separation, its inverse square, and whether it counts."""
        if self.packs:
            rows = jnp.stack([*x, x[0]], 1).at[near].get(mode="promise_in_bounds")
            others = [rows[..., axis] for axis in range(3)]
        else:
            others = [own.at[near].get(mode="promise_in_bounds") for own in x]
        d = [
            self.nearest(jnp.expand_dims(own, 1 - self.atoms) - b)
            for own, b in zip(x, others, strict=True)
        ]
        square = sum(part * part for part in d)
        return d, 1 / square, (square < CUTOFF**2) & (square > 0)

    def forces(self, x: list[Array], near: Array) -> list[Array]:
        d, s, counts = self.pairs(x, near)
        size = jnp.where(counts, 48 * s**4 * (s**3 - 0.5), 0)
        return [jnp.sum(size * part, 1 - self.atoms) for part in d]

    def listed(self, state: State) -> State:
        x, v, _, overflowed = state
        side, n = int(self.width / REACH), len(x[0])
        places = [jnp.floor(own / self.width * side).astype(jnp.int32) % side for own in x]
        cell, order = jax.lax.sort_key_val(
            places[0] + side * (places[1] + side * places[2]), jnp.arange(n, dtype=jnp.int32)
        )
        x, v = [own[order] for own in x], [own[order] for own in v]
        start = jnp.searchsorted(cell, jnp.arange(side**3 + 1, dtype=jnp.int32)).astype(jnp.int32)
        members = start[:-1, None] + jnp.arange(ROOM, dtype=jnp.int32)
        grid = jnp.where(members < start[1:, None], members, -1).reshape(side, side, side, ROOM)
        shifts = itertools.product([-1, 0, 1], repeat=3)
        around = jnp.concatenate([jnp.roll(grid, by, (0, 1, 2)) for by in shifts], 3)
        around = around.reshape(side**3, 27 * ROOM)
        # Positions are gathered once for each cell, and its atoms read whole rows.
        rows = jax.lax.optimization_barrier([own[around] for own in x])
        square = sum(
            self.nearest(own[:, None] - row[cell]) ** 2 for own, row in zip(x, rows, strict=True)
        )
        candidates, own = around[cell], jnp.arange(n, dtype=jnp.int32)[:, None]
        is_near = (square < REACH**2) & (candidates >= 0) & (candidates != own)
        counts = jnp.cumsum(is_near, 1, dtype=jnp.int16)
        # An atom fills its spare entries with itself.
        if self.compaction == "scatter":
            slots = jnp.where(is_near, counts - 1, MOST).astype(jnp.int32)
            near = jnp.tile(own, (1, MOST)).at[own, slots].set(candidates, mode="drop")
        else:
            wanted = jnp.arange(1, MOST + 1, dtype=jnp.int16)
            at = jax.vmap(lambda row: jnp.searchsorted(row, wanted, method="scan_unrolled"))(counts)
            found = around[cell[:, None], jnp.minimum(at, 27 * ROOM - 1)]
            near = jnp.where(wanted <= counts[:, -1:], found, own)
        overflowed |= (jnp.diff(start).max() > ROOM) | (counts[:, -1].max() > MOST)
        return x, v, near.T if self.atoms else near, overflowed

    def advance(self, state: State) -> State:
        x, v, near, overflowed = state

        def step(_: int, both: tuple[Array, Array]) -> tuple[Array, Array]:
            v = [
                own + DT * force
                for own, force in zip(both[1], self.forces(both[0], near), strict=True)
            ]
            return [own + DT * speed for own, speed in zip(both[0], v, strict=True)], v

        x, v = jax.lax.fori_loop(0, STEPS, step, (x, v))
        return self.listed((x, v, near, overflowed))

    def energy(self, state: State) -> float:
        x, v, near, overflowed = state
        if overflowed:
            raise OverflowError("a cell or a list is too short")
        _, s, counts = self.pairs(x, near)
        well = jnp.where(counts, 4 * (s**6 - s**3 - CUTOFF**-12 + CUTOFF**-6), 0)
        now = [own + DT / 2 * force for own, force in zip(v, self.forces(x, near), strict=True)]
        return float(jnp.mean(well.sum(1 - self.atoms) + sum(part * part for part in now)) / 2)

    def crystal(self) -> State:
        atom, axis = np.arange(4 * self.lattice**3), np.arange(3)[:, None]
        is_shifted = (atom % 4 != 0) & (atom % 4 != axis + 1)
        cell = atom // 4 // self.lattice**axis % self.lattice
        x = SPACING * (cell + np.where(is_shifted, 0.75, 0.25))
        bits = (3 * atom + axis).astype(np.uint32)
        for _ in range(3):
            bits = (bits ^ bits >> 16) * np.uint32(0x45D9F3B)
        v = np.sqrt(12 * TEMPERATURE) * (bits / 0xFFFFFFFF - 0.5)
        return list(x.astype(np.float32)), list(v.astype(np.float32)), None, False


def variants(lattice: int) -> Iterator[Liquid]:
    for ways in itertools.product([1, 0], [True, False], ["scatter", "search"]):
        yield Liquid(lattice, *ways)
