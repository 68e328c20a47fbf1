//! Kernels, run on every target.

mod arrays;
mod control;
mod device_code;
mod edge_values;
mod extremes;
mod functions;
mod imports;
mod large;
mod launcher;
mod report;
mod right_values;
mod structs;
mod tables;
mod types;
mod vector_loops;
mod whole_program;
