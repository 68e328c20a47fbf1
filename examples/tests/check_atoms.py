"""Opens the molecules example's file with VTK's own reader, and counts what is in it."""

import sys

from vtkmodules.vtkIOLegacy import vtkPolyDataReader

if __name__ == "__main__":
    reader = vtkPolyDataReader()
    reader.SetFileName(sys.argv[1])
    reader.Update()
    atoms = reader.GetOutput()
    count = atoms.GetNumberOfVerts()
    velocities = atoms.GetPointData().GetVectors("velocity").GetNumberOfTuples()
    density = count / max(atoms.GetBounds()) ** 3
    print(count, velocities, density)
