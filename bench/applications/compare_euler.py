"""Times the `euler` example beside the fastest of several forms of it in JAX."""

import argparse
import math
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

import euler
from euler import State, Variant
from example import figures

Run = Callable[[State, int], State]


def ours(binary: str, order: int, side: int, steps: int) -> tuple[float, str, float]:
    """Milliseconds for a step, their share of copy bandwidth, and the error."""
    pattern = r"(\S+) ms a step, (\S+) of copy bandwidth\nL² error (\S+)"
    ms, share, error = figures(binary, f"--order {order} --side {side} --time {steps}", pattern)
    return float(ms), share, float(error)


def compiled(variant: Variant) -> Run:
    """Any number of steps, as one call."""
    _, start, step, _ = variant

    def run(q: State, count: int) -> State:
        return list(jax.lax.fori_loop(0, count, lambda _, q: step(q), q))

    built: Run = jax.jit(run, donate_argnums=0).lower(start, 1).compile()
    return built


def theirs(
    start: State, run: Run, error: Callable[[State, int], float], steps: int
) -> tuple[float, float]:
    """As in the example, one step comes before the clock starts."""
    q = jax.block_until_ready(run(start, 1))
    clock = time.perf_counter()
    q = jax.block_until_ready(run(q, steps))
    return 1e3 * (time.perf_counter() - clock) / steps, error(q, steps + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the example, as built for release")
    parser.add_argument("--orders", type=int, nargs="+", default=[3, 7])
    parser.add_argument("--nodes", type=int, default=4096, help="along each side of the square")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--ways", default="", help="a pattern for the names of JAX's variants")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.config.update("jax_enable_x64", True)

    rows = ["| Order | Elements | Ours, ms | Of a copy | JAX, ms | Its fastest form | Speed-up |"]
    rows.append("|---" * 7 + "|")
    for order in options.orders:
        side, times = options.nodes // (order + 1), {}
        own, share, expected = ours(options.binary, order, side, options.steps)
        variants = [way for way in euler.variants(order, side) if re.search(options.ways, way[0])]
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(compiled, variants))
        for (name, start, _, error), run in zip(variants, runs, strict=True):
            times[name], found = theirs(start, run, error, options.steps)
            print(f"order {order}, {name}: {times[name]:.3f} ms, error {found:.6e}", flush=True)
            if not math.isclose(found, expected, rel_tol=1e-3, abs_tol=1e-12):
                raise SystemExit("the two programs' errors differ")
        best = min(times, key=times.__getitem__)
        cells = [f"{order} | {side}² | {own:.2f} | {share} | {times[best]:.2f} | {best}"]
        rows.append(f"| {cells[0]} | {times[best] / own:.1f} |")
    print(f"\nJAX {jax.__version__} on {jax.devices()[0].device_kind}\n", *rows, sep="\n")


if __name__ == "__main__":
    main()
