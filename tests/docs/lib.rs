//! Runs the Rust in `README.md` and `docs/` as doctests.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
