//! Operators shared by the examples, the tests and the benchmark.
//!
//! Each module holds one operator: its mathematics, then any `transforms` blocks. The tests and the
//! benchmark compile its `TEXT` as they run, with the blocks and without them.

#![forbid(unsafe_code)]

/// An operator as the text between the braces of `kernel!`.
#[derive(Clone, Copy, Debug)]
pub struct Text {
    pub mathematics: &'static str,
    /// Empty if the operator has no hand-written schedule.
    pub transforms: &'static str,
}

/// Defines `TEXT`, and the launcher if there are blocks.
macro_rules! operator {
    (mathematics { $($mathematics:tt)* } $(transforms $device:ident $block:tt)*) => {
        pub const TEXT: $crate::Text = $crate::Text {
            mathematics: stringify!($($mathematics)*),
            transforms: stringify!($(transforms $device $block)*),
        };

        operator!(@scheduled { $($mathematics)* } $(transforms $device $block)*);
    };
    (@scheduled $mathematics:tt) => {};
    (@scheduled { $($mathematics:tt)* } $($blocks:tt)+) => {
        kernel_runtime::kernel! { $($mathematics)* $($blocks)+ }
    };
}

/// Defines `ALL`, of the `.kernel` files in a folder.
macro_rules! files {
    ($folder:literal: $($name:literal)*) => {
        /// Each operator's name, and the text between the braces of `kernel!`.
        pub const ALL: &[(&str, &str)] =
            &[$(($name, include_str!(concat!($folder, "/", $name, ".kernel")))),*];
    };
}

pub mod advect;
pub mod advect_dealias;
pub mod column_sum;
pub mod composed;
pub mod curl;
pub mod dg_volume;
pub mod distances;
pub mod dot;
pub mod everyday;
pub mod fields;
pub mod gather;
pub mod gemm;
pub mod gradient;
pub mod interp_diff;
pub mod laplacian;
pub mod matvec;
pub mod row_sum;
pub mod semlap2d;
pub mod semlap3d;
pub mod stencil;
pub mod transpose;
pub mod triad;
