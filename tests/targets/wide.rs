//! Vectors that are wider than some CPUs' own, which C holds in parts.

use crate::operations::{check_real_functions, check_vectors};
use crate::sketch::{Sketch, integers, store};
use kernel_compiler::code::{Expr, ExprKind, MemoryLocation, SymbolKind};
use kernel_compiler::target::Target;
use kernel_ir::{Scalar, Type};
use kernel_runtime::{Element, Queue};
use test_support::Case;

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

/// From where it underflows to where it overflows, beside the standard library's.
#[test]
fn the_exponential_is_right_over_its_whole_range() {
    fn check<T: Element + Into<f64>>(name: &str, reach: f64, narrow: fn(f64) -> T, ulp: [f64; 2]) {
        let steps = (0..4000).map(|at| reach * (f64::from(at) / 1999.3 - 1.0));
        let ends = [0.0, -0.0, 1e-20, 1e30, -1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let x = Vec::from_iter(steps.chain(ends).map(narrow));
        let case = Case::new(&format!(
            "kernel Exp(x: [{name}; 4008]) -> (y: [{name}; 4008]); domain {{ [i]: 0 <= i < 4008 }};
            y[i] = exp(x[i]); transforms {{ split_iname(i, 8, inner_tag = vec); }}"
        ));
        let y = case.array("x", &x).run_on(&Queue::host().unwrap()).get::<T>("y");
        for (x, y) in x.into_iter().map(T::into).zip(y.into_iter().map(T::into)) {
            let exact: f64 = narrow(f64::exp(x)).into();
            let is_near = exact.is_finite() && (y - exact).abs() <= (exact * ulp[0]).max(ulp[1]);
            assert!(is_near || y == exact || y.is_nan() && x.is_nan(), "exp({x}) is not {y}");
        }
    }
    check("f32", 110.0, |x| x as f32, [f32::EPSILON, f32::from_bits(1)].map(f64::from));
    check("f64", 750.0, |x| x, [f64::EPSILON, f64::from_bits(1)]);
}
