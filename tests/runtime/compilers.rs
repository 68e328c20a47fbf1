//! The host's C compilers: old ones, and loops that GCC's vectoriser gets wrong.

use crate::*;
use test_support::Case;

#[test]
fn gcc_8_builds_vectors_masks_shuffles_and_halves() {
    if role().is_none() {
        let gcc = tool("KERNEL_TEST_OLD_GCC");
        return run_child("old", &[("CC", &gcc), ("KERNEL_TEST_TARGETS", "host".as_ref())]);
    }
    let case = Case::new(
        "kernel Mixed(a: [f32; n, 16], k: [i16; n, 16], h: [f16; n, 16], b: [bf16; n, 16])
            -> (x: [f64; n, 16], y: [i32; n, 16], z: [f16; n, 16], w: [f32; n, 16]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 16 };
        x[e, i] = if a[e, i] < 0.5 { a[e, i] as f64 } else { k[e, i] as f64 };
        y[e, i] = if k[e, i] < 3 { k[e, i] as i32 } else { 7 };
        z[e, i] = (h[e, i] as f32 + b[e, i] as f32) as f16;
        w[e, i] = a[e, i / 2] * a[e, 15 - i];
        transforms gpu {} transforms cpu { tag_inames(e: g.0, i: vec); stream_stores(w); }",
    );
    let source = case.spec().variants[1].source(kernel_ir::spec::Target::C).unwrap();
    assert!(source.contains("kr_convert_lanes(") && source.contains("kr_shuffle"), "{source}");
    case.size("n", 5).check_random();
}

#[test]
fn an_older_gcc_is_refused_by_name() -> Outcome {
    if role().is_none() {
        let gcc = "cc -U__clang__ -U__GNUC__ -U__GNUC_MINOR__ -D__GNUC__=4 -D__GNUC_MINOR__=8";
        run_child("too old", &[("CC", gcc.as_ref())]);
        return Ok(());
    }
    let queue = Queue::host()?;
    let result = Twice::launch(&queue, &vector(&queue, &[1])?);
    assert_fails(result, ErrorKind::Build, &["`cc` is GCC 4.8", "GCC 8 or later", "set CC"]);
    Ok(())
}

kernel! {
    /// GCC 12.2 gets each of these wrong at `-O3`, if its vectoriser is let at the outer loop.
    kernel Diagonal(a: [i32; n, 6], p: mut [i32; n + 1, 6]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 4 };
    p[i + 1, j + 1] = p[i, j] + a[i, j];
    transforms {}

    kernel Overlapping(a: [i32; 4 * n + 16], p: mut [i32; 4 * n + 16]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 16 };
    p[4 * (n - 1 - i) + j] = p[4 * (n - 1 - i) + j + 1] + a[4 * (n - 1 - i) + j];
    transforms {}

    kernel Overwritten(a: [f64; 6 * n + m], m: usize, n: usize, p: mut [f64; n + m]);
    domain { [j, i]: 0 <= j < m and 0 <= i < n };
    p[i + j] = a[6 * i + m - 1 - j];
    transforms {}
}

#[test]
fn iterations_that_meet_in_memory_stay_in_order() -> Outcome {
    let (queue, n, m) = (&Queue::host()?, 41, 19);
    let numbers = |len: usize, step| Vec::from_iter((0..len as i32).map(|at| at * step % 13));

    let (a, mut p) = (numbers(6 * n, 7), numbers(6 * n + 6, 5));
    let mut got = Array::from_slice(queue, [n + 1, 6], &p)?;
    Diagonal::launch(queue, &Array::from_slice(queue, [n, 6], &a)?, &mut got)?;
    (0..6 * n).filter(|at| at % 6 < 4).for_each(|at| p[at + 7] = p[at] + a[at]);
    assert_eq!(got.to_vec()?, p);

    let (a, mut p) = (numbers(4 * n + 16, 7), numbers(4 * n + 16, 5));
    let mut got = vector(queue, &p)?;
    Overlapping::launch(queue, &vector(queue, &a)?, &mut got)?;
    (0..n).rev().flat_map(|i| 4 * i..4 * i + 16).for_each(|at| p[at] = p[at + 1] + a[at]);
    assert_eq!(got.to_vec()?, p);

    let (a, mut p) = (Vec::from_iter((0..6 * n + m).map(|at| at as f64)), vec![0.0; n + m]);
    let mut got = Array::from_slice(queue, [n + m], &p)?;
    Overwritten::launch(queue, &Array::from_slice(queue, [a.len()], &a)?, m, n, &mut got)?;
    (0..m).for_each(|j| (0..n).for_each(|i| p[i + j] = a[6 * i + m - 1 - j]));
    assert_eq!(got.to_vec()?, p);
    Ok(())
}

#[test]
fn iterations_that_keep_apart_are_left_to_the_vectoriser() {
    let is_held = |body: &str| {
        let case = Case::new(&format!(
            "kernel K(a: [f32; n, 3], p: mut [f32; n + 1, 3], q: mut [f32; n + 1], r: mut [f32; n, n]);
            domain {{ [i, j, k]: 0 <= i, k < n and 0 <= j < 3 }}; {body} transforms {{}}"
        ));
        case.source(kernel_ir::spec::Target::C).contains("kr_in_order();")
    };
    assert!(!is_held("p[i, j] += a[i, j];"));
    assert!(!is_held("q[i] = q[i + 1] + a[i, 0];"));
    assert!(!is_held("q[i] = sum(j, a[i, j]);"));
    assert!(!is_held("for k { r[n - 1, k] += 1.0; }"));
    assert!(is_held("p[i + 1, j] = p[i, 2 - j];"));
}
