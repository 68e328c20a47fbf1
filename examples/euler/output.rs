//! The solution as a picture, and as a file for ParaView.

use crate::gauss::Gauss;
use crate::solver::State;
use crate::vortex::Mesh;
use anyhow::Result;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

const PIXELS: usize = 512;

/// The density, from each element's own polynomial.
pub fn write_picture(path: &Path, mesh: &Mesh, q: &[State]) -> Result<()> {
    let rule = Gauss::new(mesh.nodes);
    // For each pixel along an axis, the nodes of its element and their Lagrange polynomials there.
    let basis = |pixel: usize| {
        let at = (pixel as f64 + 0.5) / PIXELS as f64 * mesh.side as f64;
        let node =
            |i: usize| (at as usize * mesh.nodes + i, rule.lagrange(i, 2.0 * at.fract() - 1.0));
        Vec::from_iter((0..mesh.nodes).map(node))
    };
    let bases = Vec::from_iter((0..PIXELS).map(basis));
    let density = |at: usize| {
        let (columns, rows) = (&bases[at % PIXELS], &bases[PIXELS - 1 - at / PIXELS]);
        let terms = columns.iter().flat_map(|(x, a)| {
            rows.iter().map(move |(y, b)| a * b * q[mesh.index(*x, *y)].density)
        });
        terms.sum()
    };
    sem::write_picture(path, PIXELS, &Vec::from_iter((0..PIXELS * PIXELS).map(density)))
}

/// A rectilinear grid in VTK's legacy binary format.
pub fn write_vtk(path: &Path, mesh: &Mesh, q: &[State]) -> std::io::Result<()> {
    let (mut out, count) = (BufWriter::new(File::create(path)?), mesh.coordinates.len());
    let header = "# vtk DataFile Version 3.0\nEuler\nBINARY\nDATASET RECTILINEAR_GRID";
    writeln!(out, "{header}\nDIMENSIONS {count} {count} 1")?;
    let mut section = |title: String, values: &mut dyn Iterator<Item = f64>| {
        writeln!(out, "{title}")?;
        out.write_all(&Vec::from_iter(values.flat_map(f64::to_be_bytes)))?;
        writeln!(out)
    };
    for (axis, places) in [("X", &mesh.coordinates[..]), ("Y", &mesh.coordinates), ("Z", &[0.0])] {
        section(
            format!("{axis}_COORDINATES {} double", places.len()),
            &mut places.iter().copied(),
        )?;
    }
    let points = count * count;
    let states = || (0..points).map(|at| q[mesh.index(at % count, at / count)]);
    section(
        format!("POINT_DATA {points}\nFIELD state 3\ndensity 1 {points} double"),
        &mut states().map(|q| q.density),
    )?;
    section(format!("momentum 3 {points} double"), &mut states().flat_map(|q| [q.mx, q.my, 0.0]))?;
    section(format!("energy 1 {points} double"), &mut states().map(|q| q.energy))?;
    out.flush()
}
