//! Vectors that are wider than some CPUs' own, which C holds in parts.

use crate::operations::{check_real_functions, check_vectors};
use crate::sketch::{Sketch, integers, store};
use kernel_compiler::code::{Expr, ExprKind, MemoryLocation, SymbolKind};
use kernel_compiler::target::Target;
use kernel_ir::{Scalar, Type};

#[test]
fn operations() {
    check_vectors("wide_vectors", &[(Scalar::F32, 8), (Scalar::F64, 8)]);
}

#[test]
fn no_lane_spoils_a_function_of_another() {
    for (scalar, lanes) in [(Scalar::F32, 2), (Scalar::F64, 8)] {
        check_real_functions("wide_functions", &[Type::Vector(scalar, lanes)]);
    }
}

#[test]
fn shuffles_take_any_lane_of_either_source() {
    let mut sketch = Sketch::new("shuffles", &[1], 1);
    let mut expected = Vec::new();
    for (scalar, lanes) in [(Scalar::F32, 8), (Scalar::F32, 16), (Scalar::F64, 4), (Scalar::F64, 8)]
    {
        let element = Type::Scalar(scalar);
        let input = sketch.input(element, &integers(0..32, element));
        let (out, mut picked) = (sketch.output(element, 16 * usize::from(lanes)), Vec::new());
        for width in [2, 4, 8, 16].into_iter().filter(|width| *width <= lanes) {
            let run = |at: u8| {
                Expr::load(
                    MemoryLocation::new(input, Expr::index(at.into())),
                    Type::Vector(scalar, width),
                )
            };
            // One lane throughout, a run, and two orders that scatter over every part.
            for step in [0, 1, 5, 11] {
                let picks: Vec<u8> =
                    (0..lanes).map(|lane| (3 + step * lane) % (2 * width)).collect();
                let at = Expr::index(picked.len() as i64);
                picked.extend(picks.iter().map(|pick| i64::from(*pick)));
                let kind = ExprKind::Shuffle(Box::new([run(0), run(width)]), picks);
                let ty = Type::Vector(scalar, lanes).into();
                sketch.body.push(store(out, at, Expr { kind, ty }));
            }
        }
        picked.resize(16 * usize::from(lanes), 0);
        expected.push((out, integers(picked, element)));
    }
    assert!(sketch.source(Target::C).unwrap().contains("KR_PART_BYTES"));
    sketch.expect(&expected);
}

#[test]
fn a_callers_vectors_keep_the_compilers_own_type() {
    let mut sketch = Sketch::new("shown", &[1], 1);
    let ty = Type::Vector(Scalar::F32, 8);
    let array = sketch.array("a", SymbolKind::Global { written: true }, ty, &[]);
    sketch.body.push(store(array, Expr::index(0), sketch.load(array, Expr::index(1))));
    let source = sketch.source(Target::C).unwrap();
    assert!(source.contains("typedef float kr_f32x8 __attribute__((vector_size(32)"), "{source}");
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::process::Command;

    #[test]
    fn narrower_cpus_give_the_same_results() {
        for cc in ["cc -mno-avx512f", "cc -mno-avx"] {
            let output = Command::new(std::env::current_exe().unwrap())
                .args(["wide::operations", "wide::shuffles", "memory::vectors_span"])
                .envs([("CC", cc), ("KERNEL_TEST_TARGETS", "host")])
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stdout);
            assert!(said.contains("ok. 3 passed"), "{cc}: {said}");
        }
    }
}
