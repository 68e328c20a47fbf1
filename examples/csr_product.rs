//! Multiplies a sparse matrix in compressed rows by a vector. The matrix is a grid's five-point
//! Laplacian and the vector is one of its eigenvectors, so the product is known.
//!
//!     cargo run --release --example csr_product

use anyhow::ensure;
use kernel_runtime::{Array, kernel};
use sem::median_seconds;
use std::f64::consts::PI;

/// Checks and times a sparse matrix-vector product.
#[derive(argh::FromArgs)]
struct Options {
    /// points along each side of the grid, up to 20000 (default: 1000)
    #[argh(option, default = "1000")]
    side: usize,
}

kernel! {
    kernel Csr(rows: [i32; n + 1], columns: [u32; nnz], values: [f64; nnz], x: [f64; m])
        -> (y: [f64; n]);

    domain { [i]: 0 <= i < n };
    domain { [j]: rows[i] <= j < rows[i + 1] };

    y[i] = sum(j, values[j] * x[columns[j]]);
}

fn main() -> anyhow::Result<()> {
    let Options { side } = argh::from_env();
    ensure!((1..=20_000).contains(&side), "--side is {side}, and must be from 1 to 20000");
    let (n, angle) = (side * side, PI / (side + 1) as f64);

    let (mut rows, mut columns, mut values, mut x) = (vec![0], vec![], vec![], vec![]);
    for (a, b) in (0..n).map(|row| (row / side, row % side)) {
        let stencil =
            [(a.wrapping_sub(1), b), (a, b.wrapping_sub(1)), (a, b), (a, b + 1), (a + 1, b)];
        for (c, d) in stencil.into_iter().filter(|(c, d)| *c < side && *d < side) {
            columns.push((c * side + d) as u32);
            values.push(if (c, d) == (a, b) { 4.0 } else { -1.0 });
        }
        rows.push(columns.len() as i32);
        x.push((3.0 * angle * (a + 1) as f64).sin() * (7.0 * angle * (b + 1) as f64).sin());
    }
    let eigenvalue = 4.0 - 2.0 * (3.0 * angle).cos() - 2.0 * (7.0 * angle).cos();

    let queue = sem::queue_with_f64()?;
    let rows = Array::from_slice(&queue, [n + 1], &rows)?;
    let columns = Array::from_slice(&queue, [columns.len()], &columns)?;
    let values = Array::from_slice(&queue, [values.len()], &values)?;
    let vector = Array::from_slice(&queue, [n], &x)?;
    let mut y = Csr::launch(&queue, &rows, &columns, &values, &vector)?;

    let errors = y.to_vec()?.into_iter().zip(x).map(|(y, x)| (y - eigenvalue * x).abs());
    let error = errors.max_by(f64::total_cmp).unwrap_or_default();
    println!("{n} rows and {} entries on {}: error {error:.1e}", values.len(), queue.device());
    ensure!(error < 1e-12, "the product is wrong");

    let seconds = median_seconds(&queue, || {
        Csr::launch_into(&queue, &rows, &columns, &values, &vector, &mut y)
    })?;
    let bytes = 12 * values.len() + 20 * n;
    println!("{:.3} ms, {:.1} GB/s", seconds * 1e3, bytes as f64 / seconds / 1e9);
    Ok(())
}
