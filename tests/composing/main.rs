//! Calls, fusion, batches and derivatives, run on every target. Random kernels are in `guarantees`.

mod calls;
mod derivatives;
mod directives;
mod fusion;
mod irregular;
mod operations;
mod refusals;

use kernel_runtime::{Array, Element, Queue, Shape};

fn array<T: Element, S: Shape>(queue: &Queue, shape: S::Extents, values: &[T]) -> Array<T, S> {
    Array::from_slice(queue, shape, values).unwrap()
}

/// The part of a report about GPUs.
fn on_gpus(report: &str) -> &str {
    report.split(" on CPUs ==").next().unwrap()
}
