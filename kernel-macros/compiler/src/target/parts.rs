//! Wide vectors in C, held as several that the CPU has.
//!
//! GCC keeps a vector that is wider than the CPU's in memory, and shuffles it lane by lane, at up
//! to ten times the cost. The source is written before the CPU is known, so the preprocessor
//! chooses the width of a part. The functions are in `library/parts.txt`.

use crate::code::Module;
use kernel_ir::{Machine, Scalar, Type};

/// The widths of a CPU's vectors, widest first.
const PART_BYTES: [usize; 3] = {
    let widths = [Machine::AVX512, Machine::AVX2, Machine::NEON];
    [
        widths[0].vector_bytes as usize,
        widths[1].vector_bytes as usize,
        widths[2].vector_bytes as usize,
    ]
};

/// Whether some CPUs have no such vector of floats.
pub fn is_wide(ty: Type) -> bool {
    matches!(ty, Type::Vector(Scalar::F32 | Scalar::F64, _)) && ty.bytes() > PART_BYTES[2]
}

pub fn shows_wide_vectors(module: &Module) -> bool {
    let params = module.entries.iter().flat_map(|entry| &entry.params);
    let foreign = module.foreign.iter().flat_map(|each| each.params.iter().chain([&each.result]));
    params.map(|id| module.element(*id)).chain(foreign.copied()).any(is_wide)
}

/// Statements that set `v` to the picked lanes of `a` and `b`, for each width of a part.
pub fn shuffle_in_parts(from: Type, picks: &[u8]) -> String {
    let lane_bytes = from.scalar().bytes();
    let widths = PART_BYTES.into_iter().filter(|bytes| *bytes <= picks.len() * lane_bytes);
    let mut text = String::new();
    for bytes in widths {
        let test = if text.is_empty() { "#if" } else { "#elif" };
        text += &format!("{test} KR_PART_BYTES >= {bytes}\n");
        for (n, picks) in picks.chunks(bytes / lane_bytes).enumerate() {
            text += &format!("  v.parts[{n}] = {};\n", shuffled_part(from, picks));
        }
    }
    text + "#endif"
}

/// One part, which takes its lanes from two of the sources' parts and then from one more at a time.
fn shuffled_part(from: Type, picks: &[u8]) -> String {
    let (lanes, width) = (picks.len(), picks.len().min(from.lanes()));
    let name = |part: usize| {
        let (source, n) = (["a", "b"][part * width / from.lanes()], part % (from.lanes() / width));
        if is_wide(from) { format!("{source}.parts[{n}]") } else { source.into() }
    };
    let shuffle = |first: &str, second: &str, picks: &mut dyn Iterator<Item = usize>| {
        let picks: Vec<String> = picks.map(|pick| pick.to_string()).collect();
        format!("__builtin_shufflevector({first}, {second}, {})", picks.join(", "))
    };
    let places =
        || picks.iter().map(|pick| (usize::from(*pick) / width, usize::from(*pick) % width));
    let mut used: Vec<usize> = places().map(|(part, _)| part).collect();
    used.sort_unstable();
    used.dedup();

    let second = used[1.min(used.len() - 1)];
    let mut pair = places().map(|(part, lane)| if part == used[0] { lane } else { width + lane });
    let (a, b) = (name(used[0]), name(second));
    let mut value = if lanes >= 4 * width {
        // GCC would widen them this far through memory.
        let both = shuffle(&a, &b, &mut (0..2 * width));
        shuffle(&both, &both, &mut pair)
    } else {
        shuffle(&a, &b, &mut pair)
    };
    for &next in used.iter().skip(2) {
        let pick = |(at, (part, lane))| if part == next { lanes + lane } else { at };
        value = shuffle(&value, &name(next), &mut places().enumerate().map(pick));
    }
    value
}
