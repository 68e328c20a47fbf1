//! What the sources say.

use crate::sketch::{Sketch, integers, store};
use kernel_compiler::code::Expr;
use kernel_compiler::target::Target;
use kernel_ir::{Foreign, Literal, Op, Preamble, Scalar, Type};

const FLOAT: Type = Type::Scalar(Scalar::F32);

/// `out[point] = value(x)`.
fn pointwise(value: impl Fn(Expr) -> Expr) -> Sketch {
    let mut sketch = Sketch::new("pointwise", &[1], 64);
    let x = sketch.scalar(FLOAT, integers([1], FLOAT).remove(0));
    let out = sketch.output(FLOAT, 64);
    let value = value(x);
    sketch.body.push(store(out, sketch.point(), value));
    sketch
}

#[test]
fn parentheses_appear_only_where_they_matter() {
    let sketch = pointwise(|x| {
        let with = |op| x.clone().binary(op, x.clone());
        let product = with(Op::Add).binary(Op::Mul, Expr::op(Op::Neg, [x.clone()], FLOAT));
        with(Op::Mul).binary(Op::Add, product).binary(Op::Sub, with(Op::Sub))
    });
    for target in Target::ALL {
        let source = sketch.source(target).unwrap().replace("given_f32", "x");
        assert!(source.contains("] = x * x + (x + x) * -x - (x - x);"), "{source}");
    }
}

#[test]
fn single_precision_stays_single_and_brings_only_what_it_uses() {
    let sketch = pointwise(|x| {
        let scaled = x.binary(Op::Mul, Expr::literal(Literal::Float(0.1), FLOAT));
        Expr::op(Op::BesselY, [Expr::literal(Literal::Int(2), Scalar::I32), scaled], FLOAT)
    });
    for target in Target::ALL {
        let source = sketch.source(target).unwrap();
        assert!(source.contains("given_f32 * 0.1f") && source.contains("kr_bessel_yn_f32"));
        assert!(!source.contains("double") && !source.contains("bessel_jn"), "{source}");
    }
    assert!(!sketch.source(Target::Cuda).unwrap().contains("uint"));
}

#[test]
fn a_constant_group_size_is_declared() {
    let sketch = pointwise(|x| x);
    assert!(sketch.source(Target::OpenCl).unwrap().contains("reqd_work_group_size(64, 1, 1)"));
    assert!(sketch.source(Target::Cuda).unwrap().contains("__launch_bounds__(64)"));
}

#[test]
fn a_preamble_reaches_only_where_it_applies() {
    let mut sketch = pointwise(|x| Expr::op(Op::Foreign(0), [x], FLOAT));
    let (name, span) = ("mine".into(), Default::default());
    sketch.module.foreign.push(Foreign { name, span, params: vec![FLOAT], result: FLOAT });
    for only in ["gpu", "c"] {
        let text = format!("// for {only}");
        sketch.module.preambles.push(Preamble { text, only: vec![only.into()], device: None });
    }
    let [opencl, cuda, c, ispc] = Target::ALL.map(|target| sketch.source(target));
    let (opencl, cuda, c) = (opencl.unwrap(), cuda.unwrap(), c.unwrap());
    assert!(opencl.contains("#ifdef KERNEL_PREAMBLE_0\n// for gpu") && !opencl.contains("for c"));
    assert!(cuda.contains("\n\n// for gpu") && !cuda.contains("for c"));
    assert!(c.contains("// for c") && !c.contains("for gpu"));
    assert_eq!(
        ispc.unwrap_err(),
        "ISPC cannot express a call of `mine`, which no preamble defines for it"
    );
}
