//! Operations whose plain implementation is wrong at the edges. Rust gives the expected values.

use kernel_ir::spec::Target;
use kernel_runtime::half::f16;
use kernel_runtime::num_complex::{Complex32, Complex64};
use std::process::Command;
use test_support::Case;

#[test]
fn the_first_extreme_may_be_at_a_negative_position() {
    let text = "kernel Lag(a: [f32; 5, 24]) -> (lo: [i64; 5], hi: [i64; 5], least: [f32; 5]);
        domain { [r, k]: 0 <= r < 5 and -12 <= k < 12 };
        (least[r], lo[r]) = argmin(k, a[r, k + 12]); hi[r] = argmax(k, -a[r, k + 12]);";
    let row = |ties: &[i64], least: f32, rest: f32| {
        Vec::from_iter((-12..12).map(|k| if ties.contains(&k) { least } else { rest }))
    };
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let a = [
        row(&[-9, -2, 0, 7], 1.0, 2.0),
        row(&[-1, 0, 11], 1.0, 2.0),
        row(&[-1, 3], inf, nan),
        row(&[-5, -1], inf, nan),
        row(&[], 0.0, nan),
    ];
    for block in [
        "",
        "transforms { split_iname(k, 4, inner_tag = l.0); }",
        "transforms { split_iname(k, 8, outer_tag = g.0, inner_tag = vec); }",
    ] {
        let out = Case::new(&format!("{text} {block}")).array("a", &a.concat()).run();
        assert_eq!(out.get::<i64>("lo"), [-9, -1, -1, -5, -1]);
        assert_eq!(out.get::<i64>("hi"), [-9, -1, -1, -5, -1]);
        assert_eq!(out.get::<f32>("least"), [1.0, 1.0, inf, inf, inf]);
    }
}

#[test]
fn floats_divide_downward_exactly() {
    let case = Case::new(
        "kernel Wrap(x: [f32; 12], y: [f32; 12]) -> (m: [f32; 12], q: [f32; 12], wide: [f64; 12]);
        domain { [i]: 0 <= i < 12 };
        m[i] = mod_floor(x[i], y[i]); q[i] = div_floor(x[i], y[i]);
        wide[i] = mod_floor(x[i] as f64, y[i]);
        transforms { split_iname(i, 8, inner_tag = vec); }",
    );
    let inf = f32::INFINITY;
    let x = [1e10, 1.0, 0.5, 3.0, 1e9, -7.5, 7.5, -6.0, 1.0, -1.0, -1e-30, 3e38_f32];
    let y = [7.0, 0.1, 0.1, 0.3, 360.0, 2.0, -2.0, 3.0, inf, inf, 1e30, 0.5];
    // 0.1 and 0.3 are held a little above their values.
    let q = [1428571428.0, 9.0, 4.0, 9.0, 2777777.0, -4.0, -4.0, -2.0, 0.0, -1.0, -1.0, inf];
    let floored = |x: f64, y: f64| (x * y.signum()).rem_euclid(y) * y.signum();
    let wide = Vec::from_iter(x.iter().zip(y).map(|(x, y)| floored((*x).into(), y.into())));
    assert_eq!(wide[0], 4.0);
    let case = case.array("x", &x).array("y", &y);
    let check = |out: &test_support::Outputs| {
        assert_eq!(out.get::<f32>("m"), Vec::from_iter(wide.iter().map(|m| *m as f32)));
        assert_eq!((out.get::<f32>("q"), out.get::<f64>("wide")), (q.to_vec(), wide.clone()));
    };
    case.run_each(check);
}

#[test]
fn an_atomic_update_of_mixed_types_is_the_plain_one() {
    // `last` fills a word, or Oclgrind would take the rest of that word for uninitialised.
    let case = Case::new(
        "kernel Mixed(x: [i32; 4], big: [u64; 4], d: [f64; 4], z: [c64; 4],
            peak: mut [u32; 4], low: mut [u8; 4], signed: mut [i32; 4], sum: mut [f32; 4],
            rest: mut [f32; 4], product: mut [f32; 4], half: mut [f16; 4], turn: mut [c32; 4],
            shift: mut [c32; 4]) -> (last: [i16; 2], own: [u8; 4]);
        domain { [i]: 0 <= i < 4 };
        atomic peak[i] = max(peak[i], x[i]); atomic low[i] = min(x[i], low[i]);
        atomic signed[i] = max(signed[i], big[i]); atomic last[0] = max(last[0], i);
        atomic sum[i] += d[i]; atomic rest[i] -= d[i]; atomic product[i] *= d[i];
        atomic half[i] += d[i] as f32; atomic turn[i] *= z[i]; atomic shift[i] += z[i];
        for i { let t: u8 = 9; atomic t = max(t, x[i]); own[i] = t; }
        transforms { tag_inames(i: g.0); }",
    );
    let (x, big) = ([-1, 5, 300, i32::MIN], [7, 7, 1 << 32, u64::MAX]);
    let (d, old) = (
        [-1.0 + 2f64.powi(-40), 1.0 + 2f64.powi(-40), 1e40, -1.0 + 2f64.powi(-20)],
        [1.0, 1.0, 1e-30, 1.0_f32],
    );
    let signed = [-3, 3, 3, 3];
    let case = case.array("x", &x).array("big", &big).array("d", &d);
    let case = case.array("peak", &[2_u32; 4]).array("low", &[200_u8; 4]).array("signed", &signed);
    let case = ["sum", "rest", "product"].iter().fold(case, |case, name| case.array(name, &old));
    let case = case.array("half", &[f16::ONE; 4]).array("z", &d.map(Complex64::from));
    let case =
        case.array("turn", &old.map(Complex32::from)).array("shift", &old.map(Complex32::from));
    let plain = |op: fn(f64, f64) -> f64| [0, 1, 2, 3].map(|i| op(old[i].into(), d[i]) as f32);
    let check = |out: &test_support::Outputs| {
        assert_eq!(out.get::<u32>("peak"), x.map(|x| i64::from(x).max(2) as u32));
        assert_eq!(out.get::<u8>("low"), x.map(|x| x.min(200) as u8));
        assert_eq!(out.get::<u8>("own"), x.map(|x| x.max(9) as u8));
        assert_eq!(
            out.get::<i32>("signed"),
            [0, 1, 2, 3].map(|i| big[i].max(signed[i] as u64) as i32)
        );
        assert_eq!(out.get::<i16>("last"), [3, 0]);
        assert_eq!(out.get::<f32>("sum"), plain(|a, b| a + b));
        assert_eq!(out.get::<f32>("rest"), plain(|a, b| a - b));
        assert_eq!(out.get::<f32>("product"), plain(|a, b| a * b));
        assert_eq!(out.get::<f16>("half"), d.map(|d| f16::from_f32(1.0 + d as f32)));
        assert_eq!(out.get::<Complex32>("turn"), plain(|a, b| a * b).map(Complex32::from));
        assert_eq!(out.get::<Complex32>("shift"), plain(|a, b| a + b).map(Complex32::from));
    };
    check(&case.run());
    case.run_each(check);
}

#[test]
fn a_shifted_literal_takes_the_type_that_it_meets() {
    let case = Case::new(
        "kernel Bits(b: u32, c: u64, v: u8x2) -> (bit: u32, top: u64, mask: u32, ones: u32, wide: u64,
            byte: u8, ruled: u8, lanes: u32x2, cast: u32, count: u8, high: u32, all: u64, same: bool);
        domain { [j, k]: j = 9 and 0 <= k < 600 };
        one(p) := 1 << p;
        bit = 1 << b; top = (1 << c) >> c; mask = b & ((4 << b) - 1); ones = !0 >> b;
        wide = 1 << b; byte = (128 << b) >> b; ruled = one(j); lanes = (1 << v) | 4;
        same = (1 << b) == bit; all = 0xffff_ffff_ffff_ffff >> b;
        cast = ((1 << (b - 1)) - 1) as u32; count = sum(k, k >= 0) >> 2; high = 0x4_0000_0000 >> b;
        transforms {}",
    );
    let (b, c) = (33_u32, 63_u64);
    let out = case.scalar("b", b).scalar("c", c).scalar("v", [33_u8, 3]).run();
    assert_eq!(out.get::<u32>("bit"), [1_u32.wrapping_shl(b)]);
    assert_eq!(out.get::<u64>("top"), [(1_u64 << c) >> c]);
    assert_eq!(out.get::<u32>("mask"), [b & (4_u32.wrapping_shl(b) - 1)]);
    assert_eq!(out.get::<u32>("ones"), [(!0_u32).wrapping_shr(b)]);
    assert_eq!(out.get::<u64>("wide"), [1 << b]);
    assert_eq!(out.get::<u8>("byte"), [128_u8.wrapping_shl(b).wrapping_shr(b)]);
    assert_eq!(out.get::<[u32; 2]>("lanes"), [[33, 3].map(|by| 1_u32.wrapping_shl(by) | 4)]);
    assert_eq!((out.get("same"), out.get("all")), (vec![true], vec![u64::MAX >> b]));
    assert_eq!(out.get::<u8>("ruled"), [1_u8.wrapping_shl(9)]);
    // `as` decides nothing, and neither does a type that a literal outgrows.
    assert_eq!(out.get::<u8>("count"), [150]);
    assert_eq!((out.get("cast"), out.get("high")), (vec![u32::MAX], vec![2_u32]));
}

mod native {
    use super::*;

    #[test]
    fn atomics_and_complex_numbers_need_no_library_but_libm() {
        let types = ["i8", "u16", "i32", "u64", "f16", "bf16", "f32", "f64", "c32"];
        let arrays = types.map(|ty| format!("x_{ty}: mut [{ty}; 2]")).join(", ");
        let updates = types
            .map(|ty| format!("atomic x_{ty}[0] *= x_{ty}[1]; atomic x_{ty}[0] += x_{ty}[1];"));
        let case = Case::new(&format!(
            "kernel Linked({arrays}, z: mut [c64]); {} z = pow(z, z) * z / sqrt(z); atomic x_c32[0] *= z; transforms {{}}",
            updates.concat()
        ));
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("linked.c"), case.source(Target::C)).unwrap();
        for cc in ["gcc", "clang-19"] {
            let options = ["-shared", "-fPIC", "-Wl,--no-undefined", "linked.c", "-lm"];
            let run = Command::new(cc).args(options).current_dir(&folder).output().expect(cc);
            assert!(run.status.success(), "{cc}: {}", String::from_utf8_lossy(&run.stderr));
        }
    }
}
