"""Times a gradient of the `inversion` example beside the same in JAX."""

import argparse
import math
import os
import time
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

from example import figures

Array = Any
State = tuple[Array, Array]
BACKGROUND, SHOTS = 0.5, 8


def record(speed: Array, pulse: Array, rows: Array, segments: int) -> Array:
    """With one segment every step is kept. With more, each is run again from a checkpoint."""
    n = len(speed)
    source = (jnp.arange(n)[:, None] == rows[:, None, None]) & (jnp.arange(n) == 0)

    def step(state: State, kick: Array) -> tuple[State, Array]:
        u, v = state
        p = jnp.pad(u, ((0, 0), (1, 1), (1, 1)))
        around = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:]
        v = v + speed * speed * (around - 4 * u) + source * kick
        u = u + v
        return (u, v), u[:, :, -1]

    def segment(state: State, kicks: Array) -> Array:
        return jax.lax.scan(step, state, kicks, unroll=2)

    rest = jnp.zeros((SHOTS, n, n))
    run = jax.checkpoint(segment, prevent_cse=False) if segments > 1 else segment
    traces = jax.lax.scan(run, (rest, rest), pulse.reshape(segments, -1))[1]
    return traces.reshape(-1, SHOTS, n)


def theirs(n: int, segments: int) -> tuple[float, float]:
    """Milliseconds for a gradient, and its norm."""
    place = jnp.arange(n) / n
    patch = jnp.exp(-(((place[:, None] - 0.4) / 0.15) ** 2) - ((place - 0.55) / 0.15) ** 2)
    phase = (10 * jnp.arange(4 * n) / n - 3) ** 2
    pulse, rows = (1 - 2 * phase) * jnp.exp(-phase), (2 * jnp.arange(SHOTS) + 1) * n // (2 * SHOTS)
    recorded = record(BACKGROUND * (1 - 0.08 * patch), pulse, rows, 1)

    def misfit(speed: Array, pulse: Array, rows: Array, recorded: Array) -> Array:
        return 0.5 * jnp.sum((record(speed, pulse, rows, segments) - recorded) ** 2)

    gradient = jax.jit(jax.grad(misfit))
    arguments = jnp.full((n, n), BACKGROUND), pulse, rows, recorded
    norm = float(jnp.linalg.norm(gradient(*arguments)))
    clock = time.perf_counter()
    jax.block_until_ready(gradient(*arguments))
    return 1e3 * (time.perf_counter() - clock), norm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the example, as built for release")
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--segments", type=int, nargs="+", default=[64], help="each divides 4 side")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    pattern = r"(\S+) ms for a gradient of norm (\S+)"
    ours, expected = map(float, figures(options.binary, f"--side {options.side} --time", pattern))
    for segments in options.segments:
        ms, norm = theirs(options.side, segments)
        ratio = ms / ours
        print(f"JAX {jax.__version__}, {segments} segments: {ms:.1f} ms, {ratio:.2f} times ours")
        if not math.isclose(norm, expected, rel_tol=1e-7):
            raise SystemExit(f"its gradient has the norm {norm}")


if __name__ == "__main__":
    main()
