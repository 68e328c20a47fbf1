//! Calls and batches.

use crate::array;
use kernel_runtime::{ErrorKind, kernel};
use test_support::{Case, assert_close, on_every_queue};

mod operators {
    kernel_runtime::kernel! {
        pub kernel Difference<T in [f32, f64]>(u: [T; n + 1]) -> (d: [T; n]);
        domain { [i]: 0 <= i < n };
        d[i] = u[i + 1] - u[i];

        pub(crate) kernel Moments(u: [f64; n]) -> (total: f64, squares: f64);
        domain { [i]: 0 <= i < n };
        total = sum(i, u[i]);
        squares = sum(i, u[i] * u[i]);

        /// It is named like a derive macro.
        pub kernel Copy(u: [f64; n]) -> (v: [f64; n]);
        domain { [i]: 0 <= i < n };
        v[i] = u[i];
    }

    #[derive(Clone, Copy)]
    pub struct Unharmed;
}

pub use operators::Difference as Exported;

kernel! {
    use crate::calls::operators::{Copy, Moments as Both};
    use self::Exported;

    kernel Curvature(u: [f64; n + 2]) -> (total: f64, squares: f64);
    (total, squares) = Both(Copy(Exported(Exported(u))));

    kernel Rows = batch(Exported, over = [u]);
}

kernel! {
    use kernel_examples::semlap2d::SemLap2d;

    kernel Reverse = vjp(SemLap2d, wrt = [u]);
}

#[test]
fn kernels_of_other_modules_are_called_and_derived_from() {
    let _ = operators::Unharmed;
    on_every_queue::<Curvature>(|queue| {
        let (total, squares) =
            Curvature::launch(queue, &array(queue, [5], &[0.0, 1.0, 8.0, 27.0, 64.0]))?;
        assert_eq!([total.to_scalar()?, squares.to_scalar()?], [36.0, 504.0]);
        Ok(())
    });
    on_every_queue::<Rows<f32>>(|queue| {
        let rows =
            Rows::<f32>::launch(queue, &array(queue, [2, 3], &[1.0, 2.0, 4.0, 9.0, 6.0, 0.0]))?;
        assert_eq!(rows.to_vec()?, [1.0, 2.0, -3.0, -6.0]);
        Ok(())
    });
}

#[test]
fn a_kernel_of_another_crate_is_differentiated() {
    on_every_queue::<Reverse>(|queue| Reverse::auto_test(queue, 5).map(drop));
}

const SOLVE: &str = "kernel Solve<N in [2, 3]>(a: mut [f64; N, N], b: mut [f64; N]);
    domain { [k, i, j]: 0 <= k < N and k < i < N and k < j < N };
    for k {
        b[i] -= a[i, k] / a[k, k] * b[k];
        a[i, j] -= a[i, k] / a[k, k] * a[k, j];
    }
    for k.rev() { b[k] = (b[k] - sum(j, a[k, j] * b[j])) / a[k, k]; }";

#[test]
fn a_generic_solver_changes_parts_on_any_axes() {
    let text = format!(
        "{SOLVE} kernel All(a: mut [f64; 2, n, 2], b: mut [f64; 2, n]);
        domain {{ [i]: 0 <= i < n }};
        Solve(a[:, i, :], b[:, i]);"
    );
    let matrices = [2.0, 1.0, 4.0, 0.0, 1.0, 3.0, 2.0, 1.0];
    let case =
        Case::last(&text).size("n", 2).array("a", &matrices).array("b", &[4.0, 12.0, 7.0, 5.0]);
    assert_close(&case.run().get::<f64>("b"), &[1.0, 3.0, 2.0, -1.0], 1e-14);
    assert_eq!(case.warnings, []);
}

const INTERIOR: &str = "kernel Interior(u: [i32; n + 2], by: i32) -> (v: [i32; n + 2]);
    domain { [i]: 1 <= i <= n };
    v[i] += by * (u[i - 1] + u[i + 1]);";

#[test]
fn an_output_starts_as_zero_wherever_it_goes() {
    let text = format!(
        "{INTERIOR} kernel K(u: [i32; 4], x: mut [i32; 4], y: mut [i32; 4]) -> (z: [f32; 4], w: [i32; 4]);
        domain {{ [t]: 1 <= t <= 3 }};
        x = Interior(u, x[0]);
        y -= Interior(y, 1);
        z = Interior(u, 2);
        for t {{ w = Interior(u, t); }}"
    );
    let got = Case::last(&text)
        .array("u", &[1, 2, 3, 4])
        .array("x", &[5; 4])
        .array("y", &[1, 2, 3, 5])
        .run();
    assert_eq!(got.get::<i32>("x"), [0, 20, 30, 0]);
    assert_eq!(got.get::<i32>("y"), [1, -2, -4, 5]);
    assert_eq!(got.get::<f32>("z"), [0.0, 8.0, 12.0, 0.0]);
    assert_eq!(got.get::<i32>("w"), [0, 12, 18, 0]);
}

#[test]
fn parts_follow_time_and_data() {
    let text = format!(
        "{INTERIOR} kernel K(u: mut [i32; n + 1, 3], to: [u8; n]) -> (sums: [i32; 2, 3], last: [i32; n]);
        domain {{ [t, e]: 0 <= t, e < n }};
        u[t + 1, :] = Interior(u[t, :], 1);
        atomic sums[to[e], :] += Interior(u[0, :], e + 1);
        let kept[e, :] = Interior(u[0, :], e);
        let each = Interior(kept[e, :], 1);
        if to[e] > 0 {{ last[e] = kept[e, 1] + each[1]; }}"
    );
    let mut u = [9; 12];
    u[..3].copy_from_slice(&[1, 7, 2]);
    let got = Case::last(&text).size("n", 3).array("u", &u).array("to", &[1u8, 0, 1]).run();
    assert_eq!(got.get::<i32>("u"), [1, 7, 2, 0, 3, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(got.get::<i32>("sums"), [0, 6, 0, 0, 12, 0]);
    assert_eq!(got.get::<i32>("last"), [0, 0, 6]);
}

#[test]
fn a_callees_assumptions_are_checked_at_launch() {
    let text = "kernel Pairs(a: [i32; n]) -> (b: [i32; n]);
        domain { [i]: 0 <= 2 * i < n };
        assume n % 2 == 0;
        (b[2 * i], b[2 * i + 1]) = (a[2 * i + 1], a[2 * i]);

        kernel K(a: [i32; m + 1]) -> (b: [i32; m + 1]);
        b = Pairs(a);";
    let case = Case::last(text).size("m", 3).array("a", &[1, 2, 3, 4]);
    assert_eq!(case.run().get::<i32>("b"), [2, 1, 4, 3]);
    case.size("m", 2).fails(ErrorKind::Assumption, "for `Pairs`, which assumes `n % 2 == 0`");
}

#[test]
fn a_batch_takes_values_and_loops_that_end_early() {
    let text = "kernel Collatz(start: i32, limit: i32) -> (steps: i32);
        let x = start;
        while x != 1 {
            if steps == limit { break; }
            x = if x % 2 == 0 { x / 2 } else { 3 * x + 1 };
            steps += 1;
        }
        kernel Many = batch(Collatz, over = [start]);";
    let case =
        Case::last(text).size("batch_size", 4).array("start", &[1, 6, 27, 8]).scalar("limit", 20);
    assert_eq!(case.run().get::<i32>("steps"), [0, 8, 20, 3]);
    assert_eq!(case.warnings, []);
}

#[test]
fn a_kernel_does_not_hide_a_function_of_values() {
    let text = "kernel exp(a: [f64; n]) -> (b: [f64; n]);
        domain { [i]: 0 <= i < n };
        b[i] = exp(a[i]);

        kernel K(a: [f64; 1], use: mut [f64]) -> (b: [f64; 1]);
        use = exp(use);
        b = exp(a);";
    let got = Case::last(text).array("a", &[1.0]).array("use", &[0.0]).run();
    assert_close(
        &[got.get::<f64>("b"), got.get("use")].concat(),
        &[std::f64::consts::E, 1.0],
        1e-14,
    );
}
