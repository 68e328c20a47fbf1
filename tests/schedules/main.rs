//! Every directive: what it makes of a kernel, that the result is right, and when it is refused.

mod algebra;
mod automatic;
mod automatic_forms;
mod buffers;
mod chains;
mod cpu_forms;
mod directives;
mod elements;
mod fallback;
mod footprints;
mod fusion;
mod layouts;
mod loops;
mod matrices;
mod padding;
mod partial_results;
mod phases;
mod pipelines;
mod reductions;
mod rules;
mod scheduled;
mod sizes;
mod staging;
mod subgroups;
mod temporaries;
mod updates;
