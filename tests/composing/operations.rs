//! Each function's derivative for each operand, against finite differences on the reference evaluator.

use kernel_compiler::sema;
use kernel_ir::reference::evaluate;
use kernel_ir::{ArrayKind, Program};

fn run(program: &Program, inputs: &[&[f64]]) -> Vec<f64> {
    let mut arrays = vec![Vec::new(); program.arrays.len()];
    let ids = program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Input);
    for (id, values) in ids.zip(inputs) {
        arrays[id.0] = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    }
    evaluate(program, &[], &[], &mut arrays).unwrap();
    let output = program.arrays.iter().position(|array| array.kind == ArrayKind::Output).unwrap();
    arrays[output].as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect()
}

/// `x`, `y` and `z` are values of the type, which is made of `f64`s.
fn check(ty: &str, formula: &str, at: &[f64]) {
    let text = format!(
        "kernel F(a: [{ty}; 3]) -> (out: {ty}); x := a[0]; y := a[1]; z := a[2]; out = {formula};
        kernel Forward = jvp(F, wrt = [a]); kernel Reverse = vjp(F, wrt = [a]);"
    );
    let all = sema::programs(&text).unwrap_or_else(|errors| panic!("{formula}: {errors:?}"));
    let unit = |count: usize, one: usize| Vec::from_iter((0..count).map(|at| f64::from(at == one)));
    for operand in 0..at.len() {
        let direction = unit(at.len(), operand);
        let moved = |step: f64| {
            run(
                &all[0].0,
                &[&Vec::from_iter(at.iter().zip(&direction).map(|(x, dx)| x + step * dx))],
            )
        };
        let (ahead, behind, tangent) =
            (moved(1e-6), moved(-1e-6), run(&all[1].0, &[at, &direction]));
        for part in 0..tangent.len() {
            let slope = (ahead[part] - behind[part]) / 2e-6;
            let gradient = run(&all[2].0, &[at, &unit(tangent.len(), part)]);
            for got in [tangent[part], gradient[operand]] {
                assert!(
                    (got - slope).abs() < 1e-7 * (1.0 + slope.abs()),
                    "{formula} at {at:?}: {got}, not {slope}"
                );
            }
        }
    }
}

#[test]
fn real_functions() {
    let unary = "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh \
        tanh asinh atanh erf erfc tgamma lgamma floor ceil round trunc abs -";
    let binary = "pow atan2 hypot copysign div_floor mod_floor min max";
    let others = [
        "acosh(z)",
        "x / y",
        "z % y",
        "x * x - y",
        "fma(x, y, z)",
        "pow(x, 5)",
        "pow(x, 0.5)",
        "pow(y, 1)",
        "pow(2, y)",
        "lgamma(y - 2)",
        "tgamma(z + 9)",
        "abs(y)",
        "clamp(x, y, z)",
        "bessel_jn(0, z)",
        "bessel_yn(2, z)",
        "z as i32 * x",
        "if x < y { x } else { y * z }",
    ];
    let unary = unary.split_whitespace().map(|name| format!("{name}(x)"));
    let binary = binary.split(' ').map(|name| format!("{name}(z, y)"));
    for formula in unary.chain(binary).chain(others.map(String::from)) {
        check("f64", &formula, &[0.4, -0.7, 2.3]);
    }
}

#[test]
fn complex_functions() {
    let unary = "sqrt exp log sin cos tan sinh cosh tanh abs conj arg real imag -";
    let others = [
        "x * y - z",
        "x / y",
        "pow(x, y)",
        "pow(x, 3)",
        "pow(x, 2.5)",
        "complex(x.im, y.re)",
        "x * y.re",
    ];
    for formula in unary.split(' ').map(|name| format!("{name}(x)")).chain(others.map(String::from))
    {
        check("c64", &formula, &[0.4, -0.7, 2.3, 0.2, -1.1, 0.9]);
    }
}

#[test]
fn vectors() {
    let formulas = [
        "sin(x) * y.s1",
        "f64x2(x.s1, dot(y, z))",
        "max(x, y) / z",
        "if x < y { x * z } else { abs(y) }",
        "pow(abs(x), y)",
        "lgamma(x)",
    ];
    for formula in formulas {
        check("f64x2", formula, &[0.4, 0.7, 2.3, 0.2, -1.1, 0.9]);
    }
}
