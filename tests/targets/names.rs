//! A user's names and text never change the meaning of a source.

use crate::sketch::{Sketch, integers, store};
use kernel_compiler::code::{Expr, Stmt, SymbolKind};
use kernel_compiler::target::Target;
use kernel_ir::{Foreign, Literal, Math, Op, Preamble, Scalar, Type};

const HOSTILE: &str = "
    int float4 uint half double2 bool true kernel global local constant private restrict in uniform
    task print foreach programIndex int64 class template this new and not threadIdx blockIdx dim3
    sqrt sqrtf min max abs dot step mix select barrier get_group_id convert_int as_float vload4
    y0 y1 j0 gamma index time linux unix errno NULL NAN INFINITY M_PI M_E M_PIf INT_MAX FLT_MAX I
    PI HUGE_VAL int32_t size_t image2d_t cl_khr_fp64 CLK_LOCAL_MEM_FENCE CLK_sRGB __global _Bool
    __LINE__ _ a__b a_b kr_index kr_item kr_group0 kr_table kr KR_GROUP KERNEL_WIDE item x x x_2
    int_ r#type α β SCALE twice main dot_kernel near far isnan signbit vec_step read_only pipe";

#[test]
fn any_name_is_safe() {
    let float = Type::Scalar(Scalar::F32);
    let mut sketch = Sketch::new("dot", &[1], 2);
    let text = "#define SCALE 2\n\
                #ifdef __CUDACC__\n__device__\n#endif\n\
                float twice(float value) { return SCALE * value; }";
    sketch.module.preambles.push(Preamble { text: text.into(), only: Vec::new(), device: None });
    let (name, span) = ("twice".into(), Default::default());
    sketch.module.foreign.push(Foreign { name, span, params: vec![float], result: float });
    sketch.body.push(Stmt::Comment("*/ ends\nhere ??/".into()));
    sketch.body.push(Stmt::Comment("or here \\".into()));

    let kind = SymbolKind::Global { written: false };
    let input = sketch.array("float", kind, float, &integers([1, 1], float));
    let out = sketch.output(float, 2);
    let one = sketch.load(input, Expr::ITEM);
    let mut terms: Vec<Expr> =
        HOSTILE.split_whitespace().map(|name| sketch.bind(name, one.clone())).collect();
    let count = terms.len() as i64;
    terms.push(Expr::op(Op::Math(Math::Sqrt), [one.clone()], float));
    terms.push(one.clone().binary(Op::Min, Expr::literal(Literal::Float(f64::INFINITY), float)));
    terms.push(Expr::op(Op::Foreign(0), [one], float));
    sketch.body.push(store(out, sketch.point(), Expr::op(Op::Add, terms, float)));
    sketch.expect(&[(out, integers([count + 4; 2], float))]);
}

#[test]
fn ordinary_names_are_kept() {
    let mut sketch = Sketch::new("plain", &[1], 1);
    let names = ["u", "G", "K", "NX", "alpha", "i_outer", "ur", "Gux", "x0", "rows", "f", "dt"];
    for name in names {
        sketch.bind(name, Expr::group(0));
    }
    for target in Target::ALL {
        let source = sketch.source(target).unwrap();
        names.iter().for_each(|name| assert!(source.contains(&format!(" {name} = ")), "{source}"));
    }
}
