//! Runs a test's kernel on every target, with both its GPU and its CPU schedules.
//!
//! - [`Case`] compiles kernel text while the test runs, and compares each launch with the reference.
//! - [`on_every_queue`] does the same for a launcher that `kernel!` made, with the test's own checks.
//!
//! `KERNEL_TEST_TARGETS` lists the targets, separated by commas. A listed target that is missing
//! fails the test.
//!
//! | Target | Does |
//! |---|---|
//! | `opencl` | runs on the best OpenCL device |
//! | `host`, `ispc` | run on the host, through a C compiler and through `ispc` |
//! | `cuda` | runs on a CUDA device; needs the `cuda` feature |
//! | `nvrtc` | compiles the CUDA source, with no GPU |
//! | `oclgrind` | runs on Oclgrind, and asserts that `OCLGRIND_LOG` stays empty |
//!
//! A GPU's default schedule runs on every target, and its other candidates on OpenCL and CUDA. A
//! CPU's schedules run on the host, and its default also on an OpenCL CPU.
//!
//! The default list is `opencl,host,ispc,nvrtc`, and `cuda` too where it works. Tests in a module called
//! `large` or `native` are left out of the run under Oclgrind.

mod case;
mod targets;

pub use case::{Case, Outputs, refusal};
pub use targets::{compile_with_nvrtc, each_queue, each_variant, is_simulated, on_every_queue};

/// Asserts that each value is within `tolerance` of the one expected, relative to its size past 1.
#[track_caller]
pub fn assert_close<T: Into<f64> + Copy>(got: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len(), "the lengths differ");
    for (at, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        let got: f64 = got.into();
        let close =
            got == expected || (got - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "element {at} is {got}, not {expected}");
    }
}
