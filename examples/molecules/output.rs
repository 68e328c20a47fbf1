//! The atoms as a picture, and as a file for ParaView.

use crate::liquid::Vector;
use anyhow::Result;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

const PIXELS: usize = 512;
const RADIUS: f32 = 0.5;

/// How high the atoms of the lowest layer reach, as balls seen from above.
pub fn write_picture(path: &Path, x: &[Vector], width: f32) -> Result<()> {
    let (mut heights, pitch) = (vec![0.0; PIXELS * PIXELS], width / PIXELS as f32);
    let covered = |centre: f32| {
        ((centre - RADIUS) / pitch) as isize - 1..=((centre + RADIUS) / pitch) as isize + 1
    };
    for [x, y, z, _] in
        x.iter().map(|at| at.map(|x| x.rem_euclid(width))).filter(|at| at[2] < 4.0 * RADIUS)
    {
        for (row, column) in covered(y).flat_map(|row| covered(x).map(move |column| (row, column)))
        {
            let square = RADIUS * RADIUS
                - (column as f32 * pitch - x).powi(2)
                - (row as f32 * pitch - y).powi(2);
            let [row, column] = [row, column].map(|at| at.rem_euclid(PIXELS as isize) as usize);
            if square > 0.0 {
                let height = &mut heights[row * PIXELS + column];
                *height = f64::from(z + square.sqrt()).max(*height);
            }
        }
    }
    sem::write_picture(path, PIXELS, &heights)
}

/// Points in VTK's legacy text format.
pub fn write_vtk(path: &Path, x: &[Vector], v: &[Vector], width: f32) -> std::io::Result<()> {
    let (mut out, count) = (BufWriter::new(File::create(path)?), x.len());
    writeln!(
        out,
        "# vtk DataFile Version 3.0\nMolecules\nASCII\nDATASET POLYDATA\nPOINTS {count} float"
    )?;
    for [x, y, z, _] in x.iter().map(|at| at.map(|x| x.rem_euclid(width))) {
        writeln!(out, "{x} {y} {z}")?;
    }
    writeln!(out, "VERTICES {count} {}", 2 * count)?;
    (0..count).try_for_each(|atom| writeln!(out, "1 {atom}"))?;
    writeln!(out, "POINT_DATA {count}\nVECTORS velocity float")?;
    v.iter().try_for_each(|[x, y, z, _]| writeln!(out, "{x} {y} {z}"))?;
    out.flush()
}
