//! The language's functions, the user's own, and `einsum`.

use kernel_ir::spec::Target;
use kernel_runtime::num_complex::{Complex32, Complex64};
use kernel_runtime::{Array, kernel};
use test_support::{Case, assert_close, on_every_queue};

#[test]
fn min_max_and_clamp_pass_over_nan() {
    let case = Case::new(
        "kernel Limit(x: [f32; n], a: f32, b: f32) -> (lo: [f32; n], hi: [f64; n], out: [f32; n]);
        domain { [i]: 0 <= i < n };
        lo[i] = min(x[i], a); hi[i] = max(x[i] as f64, b); out[i] = clamp(x[i], a, b);
        transforms { split_iname(i, 128, outer_tag = g.0, inner_tag = l.0); }",
    );
    let case = case.size("n", 4).array("x", &[11.0, 13.0, 16.0, f32::NAN]);
    let out = case.scalar("a", 12.0_f32).scalar("b", 15.0_f32).run();
    assert_eq!(out.get::<f32>("lo"), [11.0, 12.0, 12.0, 12.0]);
    assert_eq!(out.get::<f64>("hi"), [15.0, 15.0, 16.0, 15.0]);
    assert_eq!(out.get::<f32>("out"), [12.0, 13.0, 15.0, 12.0]);
}

#[test]
fn mathematics_runs_at_its_operands_precision() {
    let x = 0.625_f64;
    let calls = [
        ("sqrt(x)", x.sqrt()),
        ("rsqrt(x)", 1.0 / x.sqrt()),
        ("cbrt(x)", x.cbrt()),
        ("exp(x)", x.exp()),
        ("exp2(x)", x.exp2()),
        ("expm1(x)", x.exp_m1()),
        ("log(x)", x.ln()),
        ("log2(x)", x.log2()),
        ("log10(x)", x.log10()),
        ("log1p(x)", x.ln_1p()),
        ("sin(x)", x.sin()),
        ("cos(x)", x.cos()),
        ("tan(x)", x.tan()),
        ("asin(x)", x.asin()),
        ("acos(x)", x.acos()),
        ("atan(x)", x.atan()),
        ("atan2(x, -2)", x.atan2(-2.0)),
        ("sinh(x)", x.sinh()),
        ("cosh(x)", x.cosh()),
        ("tanh(x)", x.tanh()),
        ("asinh(x)", x.asinh()),
        ("acosh(x + 1)", (x + 1.0).acosh()),
        ("atanh(x)", x.atanh()),
        ("pow(x, 1.5)", x.powf(1.5)),
        ("hypot(x, 2)", x.hypot(2.0)),
        ("erf(x - 0.125)", 0.520_499_877_813_046_5),
        ("erfc(x - 0.125)", 0.479_500_122_186_953_5),
        ("tgamma(x - 0.125)", std::f64::consts::PI.sqrt()),
        ("lgamma(8 * x)", 24_f64.ln()),
        ("floor(-x)", -1.0),
        ("ceil(x)", 1.0),
        ("round(4 * x)", 3.0),
        ("trunc(-4 * x)", -2.0),
        ("copysign(2, -x)", -2.0),
        ("fma(x, 8, 1)", 6.0),
        ("abs(-x)", x),
        ("min(x, 0.5)", 0.5),
        ("mod_floor(-x, 0.5)", 0.375),
    ];
    let body = calls.iter().enumerate().map(|(at, call)| format!("out[{at}] = {};", call.0));
    let (body, count) = (body.collect::<String>(), calls.len());
    let case = |ty| {
        Case::new(&format!("kernel All(x: {ty}) -> (out: [{ty}; {count}]); {body} transforms {{}}"))
    };
    let expected = calls.map(|call| call.1);

    let single = case("f32").scalar("x", x as f32);
    assert!(
        single.source(Target::C).contains("sqrtf(") && !single.source(Target::C).contains("double")
    );
    assert_close(&single.run().get::<f32>("out"), &expected, 1e-6);
    let double = case("f64").scalar("x", x);
    assert!(!double.source(Target::C).contains("sqrtf("));
    assert_close(&double.run().get::<f64>("out"), &expected, 1e-14);
}

#[test]
fn bessel_functions_match_their_tables() {
    let case = |ty| {
        Case::new(&format!(
            "kernel Bessel(x: [{ty}; 3]) -> (j: [{ty}; 3, 3], y: [{ty}; 3, 3]);
            domain {{ [n, i]: 0 <= n, i < 3 }};
            j[n, i] = bessel_jn(n, x[i]); y[n, i] = bessel_yn(n, x[i]);"
        ))
    };
    // Orders 0, 1 and 2 at 1, 2 and 10.
    let j = [
        [0.765_197_686_6, 0.223_890_779_1, -0.245_935_764_5],
        [0.440_050_585_7, 0.576_724_807_8, 0.043_472_746_2],
        [0.114_903_484_9, 0.352_834_028_6, 0.254_630_313_7],
    ];
    let y = [
        [0.088_256_964_2, 0.510_375_672_6, 0.055_671_167_3],
        [-0.781_212_821_3, -0.107_032_431_5, 0.249_015_424_2],
        [-1.650_682_606_8, -0.617_408_104_2, -0.005_868_082_4],
    ];
    let single = case("f32").array("x", &[1.0_f32, 2.0, 10.0]).run();
    let double = case("f64").array("x", &[1.0, 2.0, 10.0]).run();
    for (name, expected) in [("j", j), ("y", y)] {
        assert_close(&single.get::<f32>(name), expected.as_flattened(), 1e-6);
        assert_close(&double.get::<f64>(name), expected.as_flattened(), 1e-10);
    }
}

#[test]
fn the_generators_give_random123s_known_answers() {
    let case = Case::new(
        "kernel Known(counter: [u32x4; 2], key: [u32x4; 2]) -> (p: [u32x4; 2], t: [u32x4; 2]);
        domain { [i]: 0 <= i < 2 };
        p[i] = philox4x32(counter[i], u32x2(key[i].s0, key[i].s1));
        t[i] = threefry4x32(counter[i], key[i]);",
    );
    let counter: [[u32; 4]; 2] = [[0; 4], [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344]];
    let key: [[u32; 4]; 2] = [[0; 4], [0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89]];
    let out = case.array("counter", &counter).array("key", &key).run();
    let philox = [
        [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ];
    let threefry = [
        [0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8],
        [0x59cd1dbb, 0xb8879579, 0x86b5d00c, 0xac8b6d84],
    ];
    assert_eq!(out.get::<[u32; 4]>("p"), philox);
    assert_eq!(out.get::<[u32; 4]>("t"), threefry);
}

#[test]
fn uniforms_fill_the_unit_square() {
    let run = |real, complex| {
        let case = Case::new(&format!(
            "kernel Uniform(n: usize) -> (out: [{complex}; n, 4]); domain {{ [i]: 0 <= i < n }};
            let (re, next) = philox4x32_{real}(u32x4(0, 1, 2, 3), u32x2(i, 324830944));
            let (im, _) = threefry4x32_{real}(next, u32x4(i, 324830944, 234181, 2233));
            out[i, 0] = re.s0 + 1j * im.s0; out[i, 1] = re.s1 + 1j * im.s1;
            out[i, 2] = re.s2 + 1j * im.s2; out[i, 3] = re.s3 + 1j * im.s3;
            transforms {{ split_iname(i, 128, outer_tag = g.0, inner_tag = l.0); }}"
        ));
        case.size("n", 500).run()
    };
    let single = run("f32", "c32").get::<Complex32>("out");
    let single = single.iter().map(|z| Complex64::new(z.re.into(), z.im.into())).collect();
    for points in [single, run("f64", "c64").get::<Complex64>("out")] {
        assert!(points.iter().all(|z| (0.0..1.0).contains(&z.re) && (0.0..1.0).contains(&z.im)));
        let mean = |of: fn(&Complex64) -> f64| points.iter().map(of).sum::<f64>() / 2000.0;
        let moments =
            [mean(|z| z.re), mean(|z| z.im), mean(|z| z.re * z.re), mean(|z| z.re * z.im)];
        // Four standard deviations of a mean of 2,000.
        assert_close(&moments, &[0.5, 0.5, 1.0 / 3.0, 0.25], 0.027);
    }
}

kernel! {
    fn lerp(a, b, t) { a + (b - a) * t }

    kernel Middle(a: f32, b: f32) -> (out: f32);
    out = lerp(a, b, 0.5);
    transforms {}

    kernel Beyond(a: i32, b: i32) -> (out: i32);
    out = lerp(a, b, 2);
    transforms {}
}

#[test]
fn a_helper_function_serves_several_kernels() {
    test_support::each_queue(|queue| {
        assert_eq!(Middle::launch(queue, 1.0, 4.0)?.to_scalar()?, 2.5);
        assert_eq!(Beyond::launch(queue, 1, 4)?.to_scalar()?, 7);
        Ok(())
    });
}

kernel! {
    kernel Apply(a: [f64; m, n, p], x: [f64; p]) -> (out: [f64; m, n]);
    out = einsum("mij,j->mi", a, x);
}

#[test]
fn einsum_contracts_and_takes_empty_arrays() {
    on_every_queue::<Apply>(|queue| {
        let x = Array::from_slice(queue, [2], &[1.0, 10.0])?;
        let a = Array::from_slice(queue, [1, 2, 2], &[1.0, 2.0, 3.0, 4.0])?;
        assert_eq!(Apply::launch(queue, &a, &x)?.to_vec()?, [21.0, 43.0]);
        assert_eq!(Apply::launch(queue, &Array::zeros(queue, [3, 0, 2])?, &x)?.shape(), [3, 0]);
        Ok(())
    });
}
