"""Prints PyTorch's median milliseconds for each workload, on the device that is named."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

DEVICE = sys.argv[1]
RUNS = 9 if DEVICE == "cuda" else 3
LARGE, PARTICLES, CELLS = 10**8, 10**7, 10**6


def once(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def report(name: str, run: Callable[[], object]) -> None:
    once(run)
    print(name, statistics.median(once(run) for _ in range(RUNS)), sep="\t")


def integers(least: int, end: int, count: int) -> torch.Tensor:
    return torch.randint(least, end, (count,), dtype=torch.int32, device=DEVICE)


def cumsum(name: str, terms: torch.Tensor, axis: int) -> None:
    report(name, partial(torch.cumsum, terms, axis, out=torch.empty_like(terms)))


def binning(cell: torch.Tensor) -> object:
    return torch.sort(cell).indices, torch.cumsum(
        torch.bincount(cell, minlength=CELLS), 0
    )


def main() -> None:
    terms = integers(-4, 5, LARGE).float()
    for power in (8, 7):
        cumsum(f"cumsum f32 1e{power}", terms[: 10**power], 0)
        cumsum(f"cumsum f64 1e{power}", terms[: 10**power].double(), 0)
    for rows, columns in ((10**4, 10**4), (10**6, 100), (100, 10**6)):
        cumsum(f"rows of {rows} x {columns}", terms.view(rows, columns), 1)
        cumsum(f"columns of {rows} x {columns}", terms.view(rows, columns), 0)
    report(
        "sort 1e8 pairs",
        partial(torch.sort, integers(-(2**31), 2**31, LARGE), stable=True),
    )
    report("bin 1e7 into 1e6 cells", partial(binning, integers(0, CELLS, PARTICLES)))
    report("compact 1e8", lambda: terms[terms > 0])


main()
