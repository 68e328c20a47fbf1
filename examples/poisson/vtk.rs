//! Writes a solution in VTK's legacy binary format, with a hexahedron between each eight nodes.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

const HEXAHEDRON: u32 = 12;

/// `coordinates` holds every x, then every y, then every z. An element has `n`³ nodes.
pub fn write(path: &Path, n: usize, coordinates: &[f64], u: &[f64]) -> Result<()> {
    let out = &mut BufWriter::new(File::create(path)?);
    let points = u.len();
    writeln!(out, "# vtk DataFile Version 3.0\nPoisson\nBINARY\nDATASET UNSTRUCTURED_GRID")?;

    writeln!(out, "POINTS {points} double")?;
    for point in 0..points {
        for axis in 0..3 {
            out.write_all(&coordinates[axis * points + point].to_be_bytes())?;
        }
    }

    let (x, y, z) = (n * n, n, 1);
    let corners = [0, x, x + y, y, z, x + z, x + y + z, y + z];
    let origins = (0..points).filter(|point| [x, y, z].iter().all(|step| point / step % n < n - 1));
    let cells = origins.clone().count();
    writeln!(out, "\nCELLS {cells} {}", cells * (1 + corners.len()))?;
    for origin in origins {
        for number in [corners.len()].into_iter().chain(corners.map(|corner| origin + corner)) {
            out.write_all(&(number as u32).to_be_bytes())?;
        }
    }
    writeln!(out, "\nCELL_TYPES {cells}")?;
    (0..cells).try_for_each(|_| out.write_all(&HEXAHEDRON.to_be_bytes()))?;

    writeln!(out, "\nPOINT_DATA {points}\nSCALARS u double\nLOOKUP_TABLE default")?;
    u.iter().try_for_each(|value| out.write_all(&value.to_be_bytes()))?;
    writeln!(out)?;
    out.flush()
}
