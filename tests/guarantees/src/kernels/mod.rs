//! Random kernels. An argument's name says what data it gets: see [`crate::data`].

mod arithmetic;
mod collectives;
mod general;
mod irregular;
mod operators;
mod recurrences;
mod sparse;
mod tiles;
mod typed;

use crate::text::{Text, text};
use fastrand::Rng;

pub struct Drawn {
    pub kernel: Text,
    /// A block that must be accepted, if the kernel comes with one.
    pub script: Option<Text>,
}

pub fn draw(rng: &mut Rng) -> Drawn {
    let (kernel, script) = match rng.u32(..100) {
        0..12 => (operators::kernel(rng), None),
        12..18 => (recurrences::kernel(rng), None),
        18..23 => (sparse::kernel(rng), None),
        23..28 => {
            let (kernel, script) = tiles::kernel_and_script(rng);
            (kernel, Some(script))
        }
        28..33 => {
            let (kernel, script) = collectives::kernel_and_script(rng);
            (kernel, Some(script))
        }
        88.. => irregular::kernel_and_script(rng),
        _ => (general::kernel(rng), None),
    };
    // The name seeds the data.
    Drawn { kernel: text![format!("kernel Random{}", rng.u16(..)), kernel], script }
}

fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

fn one_of<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// `value + by`, as one would write it.
fn shifted(value: &str, by: i64) -> String {
    match by {
        0 => value.to_owned(),
        1.. => format!("({value} + {by})"),
        _ => format!("({value} - {})", -by),
    }
}

/// Where an index starts: mostly at zero, else below it or next to a limit of 32-bit arithmetic.
fn origin(rng: &mut Rng) -> i64 {
    match rng.u32(..100) {
        0..80 => 0,
        80..94 => rng.i64(-7..0),
        _ => one_of(rng, &[-1, 1]) * one_of(rng, &[1 << 31, 1 << 32, 1 << 40]) - rng.i64(0..4),
    }
}
