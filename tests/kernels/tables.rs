//! Constant tables, and the constants that Rust gets.

#![deny(warnings)]

use kernel_runtime::half::f16;
use kernel_runtime::num_complex::Complex;
use kernel_runtime::{ErrorKind, kernel};
use test_support::Case;

kernel! {
    /// The ratio of heats.
    pub const GAMMA: f64 = 1.4;
    pub const ORDER = 2 + 1;
    pub(crate) const OFFSET = -ORDER;
    pub const WEIGHTS: [f32; ORDER] = [1.0 / 6, 2.0 / 3, 1.0 / 6];
    pub const STEPS: [[usize; 2]; 2] = [[1, 0], [0, 1]];
    pub const ROOTS = [1j, -1, sqrt(4.0)];
    pub const HALF: f16 = 0.5;
    pub const LIMITS = [f32::NEG_INFINITY, f32::MAX];
    pub struct Gas { gamma: f64, is_ideal: bool }
    pub const AIR = Gas { gamma: GAMMA, is_ideal: true };
}

#[test]
fn public_constants_are_rusts_too() {
    assert_eq!((GAMMA, [0; ORDER].len(), OFFSET), (1.4, 3, -3_i64));
    assert_eq!((WEIGHTS, STEPS), ([1.0 / 6.0, 2.0 / 3.0, 1.0 / 6.0], [[1_usize, 0], [0, 1]]));
    assert_eq!(ROOTS, [Complex::I, Complex::new(-1.0, 0.0), Complex::new(2.0, 0.0)]);
    assert_eq!((HALF, LIMITS), (f16::from_f32(0.5), [f32::NEG_INFINITY, f32::MAX]));
    assert_eq!(AIR, Gas { gamma: 1.4, is_ideal: true });
}

#[test]
fn a_table_weighs_a_stencil() {
    let text = "const W = [0.25, 0.5, 0.25];
        const SOBEL = [[1, 0, -1], [2, 0, -2], [1, 0, -1]];
        kernel K(a: [f32; n + 2], b: [f32; 3, n + 2]) -> (smooth: [f32; n], edge: [f32; n]);
        domain { [i, j, k]: 0 <= i < n and 0 <= j, k < 3 };
        smooth[i] = sum(k, W[k] * a[i + k]);
        edge[i] = sum([j, k], SOBEL[j, k] * b[j, i + k]);";
    let squares = Vec::from_iter((0..40).map(|x| (x * x) as f32));
    let case = Case::new(text).size("n", 38).array("a", &squares);
    let outputs = case.array("b", &squares.repeat(3)).run();
    let expected = |of: fn(f32) -> f32| Vec::from_iter((1..39).map(|x| of(x as f32)));
    assert_eq!(outputs.get::<f32>("smooth"), expected(|x| x * x + 0.5));
    assert_eq!(outputs.get::<f32>("edge"), expected(|x| -16.0 * x));
}

#[test]
fn tables_of_every_type_take_subscripts_from_data() {
    let text = "struct Species { mass: f64, charge: i8, spin: [f32; 2] }
        const SPECIES = [Species { mass: 1.5, charge: -1, spin: [1, 2] }, Species { mass: 4, charge: 2, spin: [3, 4] }];
        const BIG = [1, 0xffff_ffff_ffff_fffe];
        const FLAGS = [true, false];
        const EDGES = [NEG_INFINITY, 0.1];
        const TURNS = [1j, 2];
        const HALVES: [f16; 2] = [0.5, 3];
        const LANES = [u8x2(1, 2), u8x2(3, 4)];
        kernel K(at: [u8; n]) -> (real: [f64; n, 5], big: [u64; n], z: [c32; n], lanes: [u8x2; n]);
        domain { [i]: 0 <= i < n };
        let species = SPECIES[at[i]];
        real[i, 0] = species.mass * species.charge;
        real[i, 1] = SPECIES[at[i]].spin[at[i]];
        (real[i, 2], real[i, 3], real[i, 4]) = (FLAGS[at[i]], EDGES[at[i]], HALVES[at[i]]);
        (big[i], z[i], lanes[i]) = (BIG[at[i]], TURNS[at[i]], LANES[at[i]]);";
    let case = Case::new(text).size("n", 2).array("at", &[1_u8, 0]);
    let outputs = case.run();
    let real = [8.0, 4.0, 0.0, 0.1, 3.0, -1.5, 1.0, 1.0, f64::NEG_INFINITY, 0.5];
    assert_eq!(outputs.get::<f64>("real"), real);
    assert_eq!(outputs.get::<u64>("big"), [u64::MAX - 1, 1]);
    assert_eq!(outputs.get::<Complex<f32>>("z"), [Complex::new(2.0, 0.0), Complex::I]);
    assert_eq!(outputs.get::<[u8; 2]>("lanes"), [[3, 4], [1, 2]]);
    case.array("at", &[1_u8, 2]).fails(ErrorKind::Fault, "was out of bounds");
}

#[test]
fn a_table_bounds_a_loop_and_moves_a_subscript() {
    let text = "const COUNTS = [1, 3, 2]; const STEP = [[0, 1], [1, 0], [1, 1]];
        kernel K(a: [i32; 3, 3]) -> (out: [i32; 3]);
        domain { [i]: 0 <= i < 3 };
        domain { [j]: 0 <= j < COUNTS[i] };
        out[i] = sum(j, a[STEP[j, 0], STEP[j, 1] + 1]);";
    let outputs = Case::new(text).array("a", &[0, 0, 1, 0, 10, 100, 0, 0, 0]).run();
    assert_eq!(outputs.get::<i32>("out"), [1, 111, 11]);
}
