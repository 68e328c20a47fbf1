"""Opens the solver's files with VTK's own reader, and checks them against the mathematics."""

import math
import sys

from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridReader


def check(path: str) -> tuple[int, float]:
    """Gives the number of cells and their volume."""
    reader = vtkUnstructuredGridReader()
    reader.SetFileName(path)
    sizes = vtkCellSizeFilter()
    sizes.SetInputConnection(reader.GetOutputPort())
    sizes.Update()
    grid = sizes.GetOutput()

    u = grid.GetPointData().GetArray("u")
    for point in range(grid.GetNumberOfPoints()):
        x, y, z = grid.GetPoint(point)
        exact = math.cos(math.pi * x) * math.sin(math.pi * y + 1) * math.exp(z)
        assert abs(u.GetValue(point) - exact) < 1e-4, f"u is wrong at {x}, {y}, {z}"

    volume = grid.GetCellData().GetArray("Volume")
    volumes = [volume.GetValue(cell) for cell in range(grid.GetNumberOfCells())]
    assert min(volumes) > 0, "a cell is inside out"
    return len(volumes), sum(volumes)


if __name__ == "__main__":
    cells, volumes = zip(*map(check, sys.argv[1:]), strict=True)
    print(f"{sum(cells)} cells of volume {sum(volumes):.2f}")
