//! Array kernels in Rust.
