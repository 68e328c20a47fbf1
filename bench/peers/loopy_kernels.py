"""Write Loopy's OpenCL for each workload, and the CPU time taken to make it, to a JSON file."""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import loopy as lp
import pymbolic

import loopy_cpu
import loopy_gpu
from loopy_common import Kernel
from records import Device, Peer, write

# Every schedule's tile divides this.
SAMPLE_SIZE = 1 << 12


def generate(workload: str, label: str, device: Device, build: Callable[[str], Kernel]) -> Peer:
    start = time.process_time()
    unit = lp.preprocess_kernel(build(workload))
    source = lp.generate_code_v2(unit).device_code()
    seconds = time.process_time() - start
    print(f"{workload:16}{label:10}{seconds:6.2f} s", flush=True)
    kernel = unit.default_entrypoint
    groups, items = kernel.get_grid_size_upper_bounds_as_exprs(unit.callables_table)
    return Peer(
        workload=workload,
        family="loopy",
        label=label,
        devices=[device],
        source=source,
        args=[arg.name for arg in kernel.args],
        items=[int(n) for n in items] or [1],
        tile=[SAMPLE_SIZE // pymbolic.evaluate(count, {"K": SAMPLE_SIZE}) for count in groups],
        generation_cpu_seconds=seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    warnings.simplefilter("ignore")
    lp.set_caching_enabled(False)
    # Loopy imports much of itself on first use, which is no part of generation.
    lp.generate_code_v2(loopy_cpu.semlap2d("semlap2d"))
    devices: tuple[Device, Device] = ("gpu", "cpu")
    peers = [
        generate(workload, label, device, build)
        for device, module in zip(devices, (loopy_gpu, loopy_cpu), strict=True)
        for workload, schedules in module.SCHEDULES.items()
        for label, build in schedules.items()
    ]
    write(output, peers)


if __name__ == "__main__":
    main()
