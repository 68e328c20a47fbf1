"""Opens the Euler example's file with VTK's own reader, and finds the vortex in it."""

import sys

from vtkmodules.vtkIOLegacy import vtkRectilinearGridReader

if __name__ == "__main__":
    reader = vtkRectilinearGridReader()
    reader.SetFileName(sys.argv[1])
    reader.Update()
    grid = reader.GetOutput()
    density, momentum = map(grid.GetPointData().GetArray, ["density", "momentum"])
    core = min(range(grid.GetNumberOfPoints()), key=density.GetValue)
    (x, y, _), (mx, my, _) = grid.GetPoint(core), momentum.GetTuple3(0)
    print(density.GetValue(core), x, y, mx, my)
