//! The printers and their device libraries, on low-level code written by hand.

mod barriers;
mod memory;
mod names;
mod native;
mod operations;
mod sketch;
mod source;
mod table;
mod wide;
