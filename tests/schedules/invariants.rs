//! Costly vectors that a CPU's code computes ahead of the loops that do not change them.

use kernel_ir::spec::{Serves, Target};
use test_support::Case;

fn on_cpu(body: &str, lanes: usize) -> Case {
    Case::new(&format!(
        "kernel Steps(x: [f32; K, {lanes}], w: [f32; m]) -> (out: [f32; K, {lanes}]);
        domain {{ [e, i]: 0 <= e < K and 0 <= i < {lanes} }};
        domain {{ [t]: 0 <= t < m }};
        {body}
        transforms cpu {{ tag_inames(e: g.0, i: vec); }} transforms gpu {{}}"
    ))
}

/// The calls of `tanh` ahead of the loop over `t`, and from there on.
fn calls_round_the_loop(case: &Case) -> (usize, usize) {
    let variant = case.spec().variants.iter().find(|variant| variant.serves == Serves::Cpu);
    let source = variant.unwrap().source(Target::C).unwrap();
    let (_, body) = source.split_once("void Steps_kernel(").unwrap();
    let (ahead, inside) = body.split_once("for (kr_index t = ").unwrap();
    (ahead.matches("kr_tanh").count(), inside.matches("kr_tanh").count())
}

#[test]
fn a_function_of_inputs_leaves_the_loop() {
    for (lanes, vectors) in [(16, 1), (32, 2)] {
        let body = "for e, i { let s = 0.0; for t { s = 0.5 * s + w[t] * tanh(x[e, i]); } out[e, i] = s; }";
        let case = on_cpu(body, lanes);
        assert_eq!(calls_round_the_loop(&case), (vectors, 0));
        case.size("K", 3).size("m", 5).check_random();
    }
}

#[test]
fn a_function_of_what_the_loop_writes_stays() {
    let body = "for e, i { let s = x[e, i]; for t { s = w[t] + tanh(s); } out[e, i] = s; }";
    let case = on_cpu(body, 16);
    assert_eq!(calls_round_the_loop(&case), (0, 1));
    case.size("K", 3).size("m", 5).check_random();
}

#[test]
fn a_loop_with_no_iterations_loads_nothing() {
    let body = "out[e, i] = sum(t, w[t] * tanh(x[e, i] + w[m - 1]));";
    for m in [0, 4] {
        let case = on_cpu(body, 16);
        assert_eq!(calls_round_the_loop(&case), (1, 0));
        case.size("K", 2).size("m", m).check_random();
    }
}

#[test]
fn an_arm_that_is_never_taken_loads_nothing() {
    let body = "out[e, i] = sum(t, if t > 6 { tanh(x[e, i] + w[7]) } else { w[t] });";
    for m in [3, 9] {
        let case = on_cpu(body, 16);
        assert_eq!(calls_round_the_loop(&case), (0, 1));
        case.size("K", 2).size("m", m).check_random();
    }
}
