"""The file of OpenCL kernels that the benchmark binary reads."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

VERSION = 1
Device = Literal["gpu", "cpu"]


@dataclass(frozen=True)
class Peer:
    """One kernel. Its function has the workload's name."""

    workload: str
    family: Literal["loopy", "hand"]
    label: str
    devices: list[Device]
    source: str
    # The workload's arrays, and "K" for its size as an `int`.
    args: list[str]
    # The local size.
    items: list[int]
    # For each axis of the grid, the share of K that one group covers. Each must divide K.
    tile: list[int]
    by_value: list[str] = field(default_factory=list)
    nvidia_options: str = ""
    generation_cpu_seconds: float | None = None


def write(path: Path, peers: list[Peer]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": VERSION, "kernels": [asdict(p) for p in peers]}))
