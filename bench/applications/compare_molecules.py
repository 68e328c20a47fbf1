"""Times the `molecules` example beside the fastest of several forms of it in JAX."""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

import molecules
from example import figures
from molecules import STEPS, Liquid, State


def compiled(liquid: Liquid) -> tuple[State, Callable[[State], State]]:
    """The start, and one round."""
    start = jax.jit(liquid.listed)(liquid.crystal())
    return start, jax.jit(liquid.advance, donate_argnums=0).lower(start).compile()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the example, as built for release")
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    arguments = f"--side {options.side} --time {options.rounds}"
    pattern = r"(\S+) ms a step\nenergy (\S+)"
    ours, expected = map(float, figures(options.binary, arguments, pattern))

    liquids, times = list(molecules.variants(options.side)), []
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(compiled, liquids))
    for liquid, (start, advance) in zip(liquids, runs, strict=True):
        # As in the example, one round comes before the clock starts.
        state = jax.block_until_ready(advance(start))
        clock = time.perf_counter()
        for _ in range(options.rounds):
            state = advance(state)
        jax.block_until_ready(state)
        times.append(1e3 * (time.perf_counter() - clock) / (options.rounds * STEPS))
        energy = liquid.energy(state)
        print(f"{liquid}: {times[-1]:.4f} ms a step, energy {energy:.6f}", flush=True)
        if abs(energy - expected) > 1e-4:
            raise SystemExit("the two programs' energies differ")
    print(f"JAX {jax.__version__} takes at least {min(times) / ours:.1f} times as long")


if __name__ == "__main__":
    main()
