use super::{check, each_expr, program};
use kernel_ir::Scalar;

/// The type of `let t = …;` given one value argument of each type, named after it with a `_`.
fn type_of(body: &str) -> String {
    let types = Scalar::ALL.iter().map(|scalar| scalar.name()).chain(["f32x4", "i32x4"]);
    let arguments: Vec<String> = types.map(|ty| format!("{ty}_: {ty}")).collect();
    let text =
        format!("kernel K({}); domain {{ [i]: 0 <= i < 2 }}; {body} t = t;", arguments.join(", "));
    let (program, _) = program(&text);
    super::check_types(&program);
    program.arrays.iter().find(|array| array.name == "t").unwrap().ty.to_string()
}

#[test]
fn operands_promote() {
    for (expr, expected) in [
        ("i8_ + i32_", "i32"),
        ("u8_ + i8_", "i16"),
        ("u32_ + i32_", "i64"),
        ("u64_ + i", "u64"),
        ("i64_ * f32_", "f32"),
        ("f32_ * f64_", "f64"),
        ("f16_ + f16_", "f32"),
        ("f16_ + bf16_", "f32"),
        ("f64_ * c32_", "c64"),
        ("i64_ * c32_", "c32"),
        ("u8_ + 1", "u8"),
        ("0.1 * f32_", "f32"),
        ("sqrt(2.0) * i * f32_", "f32"),
        ("f32_ + 1j * f32_", "c32"),
        ("abs(c32_)", "f32"),
        ("i32_ * 0.5", "f64"),
        ("bool_ * u8_", "u8"),
        ("bool_ & bool_", "bool"),
        ("u8_ << i64_", "u8"),
        ("i16_ + if bool_ { 1 } else { 0 }", "i16"),
        ("i32x4_ * f32_", "f32x4"),
        ("if f32x4_ < 0 { 1.0f32 } else { 2.0 }", "f32x4"),
        ("dot(f32x4_, f32x4_)", "f32"),
        ("[u8_, 1, 2]", "u8x3"),
    ] {
        assert_eq!(type_of(&format!("let t = {expr};")), expected, "{expr}");
    }
}

#[test]
fn a_literal_let_takes_the_type_of_its_assignments() {
    for (body, expected) in [
        ("let t = 0.0; t += f32_;", "f32"),
        ("let t = 0.0; t += f32_; t += f64_;", "f64"),
        ("let t = 0; t += f16_;", "f32"),
        ("let t = 0; t = u32_;", "u32"),
        ("let t = 0.0; t += c32_;", "c32"),
        ("let t = 0.0; t += f32x4_;", "f32x4"),
        ("let t = 0; t += 0.5;", "f64"),
        ("let t = 0.0; let u = 0.0; t += u; u += f32_;", "f32"),
        ("let t: f64 = 0.0; t += f32_;", "f64"),
    ] {
        assert_eq!(type_of(body), expected, "{body}");
    }
}

#[test]
fn a_single_precision_kernel_has_no_doubles() {
    let (program, _) = program(
        "kernel K(a: [f32; n]) -> (out: [f32; n]); domain { [i]: 0 <= i < n }; const H = 1.0 / 3.0;
         let x = (i + 0.5) / n; let acc = 0.0; acc += 1;
         out[i] = 0.1 * a[i] + sin(2 * PI * x) + H * acc + if i * 0.5 < 3.0 { 1.0 } else { 0 };",
    );
    super::check_types(&program);
    each_expr(&program, &mut |expr| assert_ne!(expr.ty.scalar(), Scalar::F64, "{expr:?}"));
}

#[test]
fn literals_round_once_to_their_final_type() {
    check(
        "kernel K(x: f32) -> (a: f32, b: f64, c: f32, d: f64); a = 0.1 * x; b = 0.1; c = 7.038531e-26; d = 0.1 * x;",
        &[("x", &[3.0])],
        &[(0.1f32 * 3.0).into(), 0.1, 7.038531e-26f32.into(), (0.1f32 * 3.0).into()],
    );
}

#[test]
fn a_float_literal_never_becomes_an_integer() {
    check(
        "kernel K(a: [i32; 3], x: f32) -> (out: [i32; 3]); domain { [i]: 0 <= i < 3 }; out[i] = a[i]*0.5 + a[i]*0.5;",
        &[("a", &[1.0, 3.0, 16777217.0]), ("x", &[0.0])],
        &[1.0, 3.0, 16777217.0],
    );
}

#[test]
fn assignment_converts_as_as_does() {
    check(
        "kernel K(x: f32) -> (a: u8, b: i8, c: bool, d: u8, e: i64, f: u8, g: f16, h: i8);
         a = x; b = 200; c = x; d = -1 as u8; e = 1 << 40; f = 250u8 + 10; g = 0.1; h = -128i8;",
        &[("x", &[300.5])],
        &[255.0, -56.0, 1.0, 255.0, 2f64.powi(40), 4.0, 1638.0 / 16384.0, -128.0],
    );
}

#[test]
fn signed_and_unsigned_compare_by_value() {
    check(
        "kernel K(s: i32, u: u64) -> (r: [bool; 5]); r[0] = s < u; r[1] = u < s; r[2] = s == u + u64::MAX - 1; r[3] = s != u; r[4] = u >= s;",
        &[("s", &[-1.0]), ("u", &[1.0])],
        &[1.0, 0.0, 0.0, 1.0, 1.0],
    );
}

#[test]
fn complex_numbers_and_vectors() {
    check(
        "kernel K(z: [c32]) -> (a: c32, b: f32, c: c64); a = z * conj(z) + 2j; b = abs(z) + z.im; c = c64(1, 2); c.re += 4;",
        &[("z", &[3.0, 4.0])],
        &[25.0, 2.0, 9.0, 5.0, 2.0],
    );
    check(
        "kernel K(v: [f32x3]) -> (a: f32x3, d: f32, p: bool, q: bool);
         a = if v < 0 { v * 3 } else { f32x3(7) }; a.s2 = v.x; d = dot(v, f32x3(1, 10, 100)); p = any(v > 2); q = all(v > 0);",
        &[("v", &[-1.0, 2.0, 3.0])],
        &[-3.0, 7.0, -1.0, 319.0, 1.0, 0.0],
    );
}

#[test]
fn special_values_at_each_precision() {
    check(
        "kernel K(x: f64) -> (r: [bool; 6], low: f32, y: f64, p: i32);
         r[0] = isnan(NAN); r[1] = isnan(3.14); r[2] = isnan(c32::NAN); r[3] = isinf(f32::INFINITY);
         r[4] = isfinite(x / 0.0); r[5] = isfinite(x); low = -INFINITY; y = mod_floor(x, 2.0); p = pow(3, 4);",
        &[("x", &[-0.5])],
        &[1.0, 0.0, 1.0, 1.0, 0.0, 1.0, f64::NEG_INFINITY, 1.5, 81.0],
    );
}

#[test]
fn uniforms_are_the_leading_bits_and_the_counter_carries() {
    // Random123's known answer for Philox with a zero counter and key.
    let bits = [0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8];
    let uniforms = bits.map(|word| f64::from(word >> 8) / f64::from(1 << 24));
    check(
        "kernel K() -> (u: f32x4, next: u32x4); (u, next) = philox4x32_f32(u32x4(0), u32x2(0));",
        &[],
        &[&uniforms[..], &[1.0, 0.0, 0.0, 0.0]].concat(),
    );
    let text = "kernel K() -> (u: f64x4, next: u32x4); u = philox4x32_f64(u32x4(0), u32x2(0)).0;
        next = threefry4x32_f64(u32x4(u32::MAX, u32::MAX, 7, 9), u32x4(0)).1;";
    let results = super::try_run(text, &[]).unwrap();
    for (uniform, word) in results.iter().zip(bits) {
        assert_eq!((uniform * 2f64.powi(32)).floor(), f64::from(word));
    }
    assert_eq!(results[4..], [1.0, 0.0, 8.0, 9.0]);
}
