//! Compares each hand-scheduled operator with its own untransformed mathematics, on random data.
//! The sizes are small because that reference is slow; `bench/run` measures speed.
//!
//!     cargo run --release --example operators

use kernel_examples::{
    advect::Advect, advect_dealias::AdvectDealias, dg_volume::DgVolume, gemm::Gemm,
    interp_diff::InterpDiff, matvec::Matvec, semlap2d::SemLap2d, semlap3d::SemLap3d,
};
use kernel_runtime::Error;

fn main() -> Result<(), Error> {
    let queue = sem::queue_with_f64()?;
    // Primes, so that every schedule has a partial tile.
    println!("{}", SemLap2d::auto_test(&queue, 37)?);
    println!("{}", SemLap3d::<f32>::auto_test(&queue, 3)?);
    println!("{}", SemLap3d::<f64>::auto_test(&queue, 3)?);
    println!("{}", Advect::auto_test(&queue, 3)?);
    println!("{}", AdvectDealias::auto_test(&queue, 2)?);
    println!("{}", InterpDiff::auto_test(&queue, 3)?);
    println!("{}", Matvec::auto_test(&queue, 131)?);
    println!("{}", DgVolume::auto_test(&queue, 67)?);
    println!("{}", Gemm::auto_test(&queue, 67, 37, 131)?);
    Ok(())
}
