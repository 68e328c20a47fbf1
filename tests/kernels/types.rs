//! Element types, their promotion and their casts. Rust's own arithmetic gives the expected values.

use kernel_ir::spec::Target;
use kernel_runtime::half::{bf16, f16};
use kernel_runtime::num_complex::{Complex32, Complex64};
use kernel_runtime::{Array, kernel};
use test_support::{Case, assert_close, on_every_queue, refusal};

#[test]
fn a_tuple_is_assigned_at_once() {
    let case = Case::new(
        "kernel Pair() -> (a: i32, b: f64, c: i32, d: i32);
        (a, b) = (1, 2.0); (c, d) = (3, 4); (c, d) = (d, c);",
    );
    let out = case.run();
    assert_eq!((out.get("a"), out.get("b")), (vec![1], vec![2.0]));
    assert_eq!((out.get("c"), out.get("d")), (vec![4], vec![3]));
}

#[test]
fn shifts_have_their_operands_width() {
    let case = Case::new(
        "kernel Powers(n: usize) -> (a: [i64; n], b: [u8; n], c: [i32; n]); domain { [i]: 0 <= i < n };
        a[i] = (1 as i64) << i; b[i] = (3 as u8) << (i as u8); c[i] = (-1000 as i32) >> (i as i32);",
    );
    let out = case.size("n", 40).run();
    assert_eq!(out.get::<i64>("a"), Vec::from_iter((0..40).map(|i| 1 << i)));
    assert_eq!(out.get::<u8>("b"), Vec::from_iter((0..40).map(|i| 3_u8.wrapping_shl(i))));
    assert_eq!(out.get::<i32>("c"), Vec::from_iter((0..40).map(|i| (-1000_i32).wrapping_shr(i))));
}

#[test]
fn integers_wrap_at_their_own_width() {
    let case = Case::new(
        "kernel Wrap(a: i8, b: u16, c: i32, d: u32, e: u64)
            -> (x: i64, y: i64, over: bool, z: i64, w: u64);
        x = a + a; y = b * b; over = c + 1 < c; z = d + d; w = e * 3 / 2;",
    );
    let case = case.scalar("a", 100_i8).scalar("b", u16::MAX).scalar("c", i32::MAX);
    let case = case.scalar("d", u32::MAX).scalar("e", u64::MAX);
    assert!(
        !case.source(Target::Cuda).split(|c: char| !c.is_alphanumeric()).any(|word| word == "uint")
    );
    let out = case.run();
    assert_eq!(["x", "y", "z"].map(|name| out.get::<i64>(name)[0]), [-56, 1, (1 << 32) - 2]);
    assert_eq!((out.get("over"), out.get("w")), (vec![true], vec![(u64::MAX - 2) / 2]));
}

#[test]
fn floats_saturate_on_their_way_to_integers() {
    let case = Case::new(
        "kernel Casts(x: [f32; 7]) -> (a: [i32; 7], b: [u8; 7], c: [i64; 7], d: [u64; 7], e: [bool; 7]);
        domain { [i]: 0 <= i < 7 };
        a[i] = x[i]; b[i] = x[i]; c[i] = x[i]; d[i] = x[i]; e[i] = x[i];",
    );
    let x = [-2.7, 300.5, 3e9, -1e30, f32::INFINITY, f32::NAN, 0.0];
    let out = case.array("x", &x).run();
    assert_eq!(out.get::<i32>("a"), x.map(|x| x as i32));
    assert_eq!(out.get::<u8>("b"), x.map(|x| x as u8));
    assert_eq!(out.get::<i64>("c"), x.map(|x| x as i64));
    assert_eq!(out.get::<u64>("d"), x.map(|x| x as u64));
    assert_eq!(out.get::<bool>("e"), x.map(|x| x != 0.0));
}

#[test]
fn casts_with_no_meaning_are_refused() {
    let vector = "kernel Bad() -> (a: i64); let pair = u32x2(0, 0); a = (pair as i64) << 1;";
    assert!(refusal(vector).contains("u32x2"));
    assert!(refusal("kernel Bad() -> (a: i64); a = 1 as Record;").contains("`Record`"));
}

#[test]
fn bool_arrays_hold_zero_or_one() {
    let case = Case::new(
        "kernel Odd(flags: [bool; 10], flip: bool) -> (y: [bool; 10], z: [i32; 10]);
        domain { [i]: 0 <= i < 10 };
        y[i] = i % 2 * 256; z[i] = (flags[i] != flip && y[i]) as i32;",
    );
    let flags: [bool; 10] = std::array::from_fn(|i| i < 5);
    let out = case.array("flags", &flags).scalar("flip", true).run();
    assert_eq!(out.get::<bool>("y"), [false, true].repeat(5));
    assert_eq!(out.get::<i32>("z"), [0, 0, 0, 0, 0, 1, 0, 1, 0, 1]);
}

#[test]
fn nan_exists_at_each_precision() {
    let case = Case::new(
        "kernel Nan() -> (a: f64, e: f32, g: c32, h: c64, tests: [bool; 5]);
        a = NAN; e = f32::NAN; g = c32::NAN; h = c64::NAN;
        tests[0] = isnan(a); tests[1] = isnan(3.25); tests[2] = isnan(0.0);
        tests[3] = isnan(NAN); tests[4] = e != e;",
    );
    let out = case.run();
    assert!(out.get::<f64>("a")[0].is_nan() && out.get::<f32>("e")[0].is_nan());
    assert!(out.get::<Complex32>("g")[0].is_nan() && out.get::<Complex64>("h")[0].is_nan());
    assert_eq!(out.get::<bool>("tests"), [true, false, false, true, true]);
}

#[test]
fn infinities_exist_at_each_precision() {
    let case = Case::new(
        "kernel Infinite() -> (single: [f32; 2], double: [f64; 2]);
        single[0] = INFINITY; single[1] = -INFINITY; double[0] = INFINITY; double[1] = -INFINITY;",
    );
    let out = case.run();
    assert_eq!(out.get::<f32>("single"), [f32::INFINITY, f32::NEG_INFINITY]);
    assert_eq!(out.get::<f64>("double"), [f64::INFINITY, f64::NEG_INFINITY]);
}

#[test]
fn every_type_casts_to_complex() {
    let types = "i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c32 c64".split(' ').enumerate();
    let (inputs, statements): (String, String) = types
        .map(|(at, ty)| {
            (format!("in_{ty}: [{ty}],"), format!("out[{at}] = in_{ty} as c64 + c32(7) as c64;"))
        })
        .unzip();
    let case = Case::new(&format!("kernel Widen({inputs}) -> (out: [c64; 14]); {statements}"))
        .scalar("in_i8", -1_i8)
        .scalar("in_i16", -2_i16)
        .scalar("in_i32", -3_i32)
        .scalar("in_i64", -4_i64)
        .scalar("in_u8", 200_u8)
        .scalar("in_u16", 60_000_u16)
        .scalar("in_u32", 4_000_000_000_u32)
        .scalar("in_u64", 1_u64 << 40)
        .scalar("in_f16", f16::from_f32(0.5))
        .scalar("in_bf16", bf16::from_f32(1.5))
        .scalar("in_f32", 2.5_f32)
        .scalar("in_f64", 3.5)
        .scalar("in_c32", Complex32::new(1.0, 2.0))
        .scalar("in_c64", Complex64::new(3.0, 4.0));
    let reals = [-1.0, -2.0, -3.0, -4.0, 200.0, 6e4, 4e9, 2_f64.powi(40), 0.5, 1.5, 2.5, 3.5];
    let mut expected = reals.map(|real| Complex64::from(real + 7.0)).to_vec();
    expected.extend([Complex64::new(8.0, 2.0), Complex64::new(10.0, 4.0)]);
    case.run_each(|out| assert_eq!(out.get::<Complex64>("out"), expected));
}

#[test]
fn a_part_can_be_taken_of_any_value() {
    let case = Case::new(
        "kernel Parts(z: c32, v: i32x2) -> (im: f32, lane: i32);
        im = (z * z).im; lane = (v * v + 1).s1; transforms {}",
    );
    let out = case.scalar("z", Complex32::new(2.0, 3.0)).scalar("v", [4, 5]).run();
    assert_eq!((out.get("im"), out.get("lane")), (vec![12.0_f32], vec![26]));
}

#[test]
fn complex_arithmetic_and_functions() {
    let case = Case::new(
        "kernel Complex(z: c64, w: c32) -> (out: [c64; 9], size: f64);
        out[0] = z * w; out[1] = z / w; out[2] = conj(z) - 2j; out[3] = sqrt(z); out[4] = exp(1j * PI);
        out[5] = exp(log(z)); out[6] = sin(z) * sin(z) + cos(z) * cos(z); out[7] = pow(z, 0.5);
        out[8] = complex(z.im, z.re); size = abs(z);",
    );
    let out =
        case.scalar("z", Complex64::new(-3.0, 4.0)).scalar("w", Complex32::new(1.0, 2.0)).run();
    let parts = Vec::from_iter(out.get::<Complex64>("out").iter().flat_map(|z| [z.re, z.im]));
    let expected = [-11., -2., 1., 2., -3., -6., 1., 2., -1., 0., -3., 4., 1., 0., 1., 2., 4., -3.];
    assert_close(&parts, &expected, 1e-12);
    assert_eq!(out.get::<f64>("size"), [5.0]);
}

kernel! {
    kernel Mixed(h: [f16; 2], b: [bf16; 2], z: c32, v: f32x3, s: f16)
        -> (sum: [f16; 2], back: [bf16; 2], turned: c32, scaled: [f32x3; 2]);
    domain { [i]: 0 <= i < 2 };
    sum[i] = h[i] + b[i] + s; back[i] = h[i]; turned = z * 1j; scaled[i] = v * (i + 1);
}

#[test]
fn the_host_types_are_halves_complex_numbers_and_arrays() {
    on_every_queue::<Mixed>(|queue| {
        let h = Array::from_slice(queue, [2], &[1.5, 2047.0].map(f16::from_f32))?;
        let b = Array::from_slice(queue, [2], &[0.25, 3.0].map(bf16::from_f32))?;
        let (z, v) = (Complex32::new(1.0, 2.0), [1.0, 2.0, 3.0]);
        let (sum, back, turned, scaled) = Mixed::launch(queue, &h, &b, z, v, f16::ONE)?;
        // 2051 is halfway between two halves, and rounds to the even one.
        assert_eq!(sum.to_vec()?, [2.75, 2052.0].map(f16::from_f32));
        assert_eq!(back.to_vec()?, [1.5, 2048.0].map(bf16::from_f32));
        assert_eq!(turned.to_vec()?, [Complex32::new(-2.0, 1.0)]);
        assert_eq!(scaled.to_vec()?, [v, [2.0, 4.0, 6.0]]);
        Ok(())
    });
}

fn check_vectors<const N: usize>()
where
    [f32; N]: kernel_runtime::Element,
    [i16; N]: kernel_runtime::Element,
{
    let case = Case::new(&format!(
        "kernel Lanes(a: [f32x{N}; 3]) -> (b: [f32x{N}; 3], whole: [i16x{N}; 3], d: [f32; 3]);
        domain {{ [i]: 0 <= i < 3 }};
        b[i] = if a[i] < 0 {{ -2 * a[i] }} else {{ a[i] + 1 }};
        whole[i] = a[i] as i16x{N} / 2;
        d[i] = dot(a[i], f32x{N}(2.0)) + a[i].s1;"
    ));
    let a: [[f32; N]; 3] =
        [0, 1, 2].map(|i| std::array::from_fn(|lane| (i + 2 * lane) as f32 - 3.0));
    let out = case.array("a", &a).run();
    let folded = a.map(|v| v.map(|x| if x < 0.0 { -2.0 * x } else { x + 1.0 }));
    assert_eq!(out.get::<[f32; N]>("b"), folded);
    assert_eq!(out.get::<[i16; N]>("whole"), a.map(|v| v.map(|x| x as i16 / 2)));
    assert_eq!(out.get::<f32>("d"), a.map(|v| 2.0 * v.iter().sum::<f32>() + v[1]));
}

#[test]
fn short_vectors_of_every_length() {
    check_vectors::<2>();
    check_vectors::<3>();
    check_vectors::<4>();
    check_vectors::<8>();
    check_vectors::<16>();
}

#[test]
fn a_vector_loop_uses_short_vectors_and_finishes_its_tail() {
    let case = Case::new(
        "kernel Twice(a: [f32; n]) -> (out: [f32; n]); domain { [i]: 0 <= i < n }; out[i] = 2 * a[i];
        transforms {
            split_iname(i, 4, slabs = (0, 1), inner_tag = vec);
            split_array_axis([a, out], 0, 4); tag_array_axes([a, out], [c, vec]);
        }",
    );
    assert!(case.source(Target::Cuda).contains("float4"), "{}", case.source(Target::Cuda));
    let a: [f32; 11] = std::array::from_fn(|n| n as f32);
    assert_eq!(case.size("n", 11).array("a", &a).run().get::<f32>("out"), a.map(|x| 2.0 * x));
}

#[test]
fn a_conditional_is_vectorised() {
    let case = Case::new(
        "kernel Bend(a: [f64; n]) -> (b: [f64; n]); domain { [i]: 0 <= i < n };
        assume n % 4 == 0 and n > 0;
        b[i] = if a[i] < 0 { a[i] * 3 } else { sin(a[i]) };
        transforms {
            split_array_axis([a, b], 0, 4); tag_array_axes([a, b], [c, vec]);
            split_iname(i, 4, inner_tag = vec);
        }",
    );
    assert!(case.source(Target::OpenCl).contains("select("), "{}", case.source(Target::OpenCl));
    let a: [f64; 64] = std::array::from_fn(|n| (n as f64).cos());
    let out = case.size("n", 64).array("a", &a).run();
    assert_close(&out.get::<f64>("b"), &a.map(|x| if x < 0.0 { 3.0 * x } else { x.sin() }), 1e-14);
}

#[test]
fn a_vector_loop_may_have_three_lanes() {
    let case = Case::new(
        "kernel First(a: f32, b: f32, n: usize) -> (out: [f32; n]); domain { [i]: 0 <= i < n };
        assume n % 3 == 0 and n > 0;
        out[i] = if i == 0 { a } else { b };
        transforms {
            split_array_axis(out, 0, 3); tag_array_axes(out, [c, vec]);
            split_iname(i, 3, inner_tag = vec);
        }",
    );
    assert!(case.source(Target::OpenCl).contains("float3"), "{}", case.source(Target::OpenCl));
    let out = case.size("n", 6).scalar("a", 1.0_f32).scalar("b", 2.0_f32).run();
    assert_eq!(out.get::<f32>("out"), [1.0, 2.0, 2.0, 2.0, 2.0, 2.0]);
}
