//! `jvp` and `vjp`, against derivatives that were worked out on paper.

use crate::{array, on_gpus};
use kernel_ir::spec::Target;
use kernel_runtime::num_complex::Complex;
use kernel_runtime::{Queue, kernel};
use test_support::{Case, assert_close, on_every_queue};

kernel! {
    kernel Growth(start: [f64; n], rate: f64, steps: usize) -> (u: [f64; n]);
    domain { [t, i]: 0 <= t < steps and 0 <= i < n };
    u[i] = start[i];
    for t { u[i] *= 1 + rate * (t + 1); }

    kernel Sensitivity = vjp(Growth, wrt = [start, rate]);
}

#[test]
fn a_loop_over_time_is_reversed_from_checkpoints() {
    on_every_queue::<Sensitivity>(|queue| {
        for steps in [0, 1, 9, 11] {
            let (start, seed) = (array(queue, [2], &[2.0, 3.0]), array(queue, [2], &[1.0, 10.0]));
            let (d_start, d_rate) = Sensitivity::launch(queue, &start, 0.01, steps, &seed)?;
            let times = || (1..=steps).map(|t| t as f64);
            let growth: f64 = times().map(|t| 1.0 + 0.01 * t).product();
            let slope = growth * times().map(|t| t / (1.0 + 0.01 * t)).sum::<f64>();
            assert_close(&d_start.to_vec()?, &[growth, 10.0 * growth], 1e-13);
            assert_close(&d_rate.to_vec()?, &[32.0 * slope], 1e-13);
        }
        Ok(())
    });
}

const WAVE: &str = "kernel Wave(speed: [f64; n, n], pulse: [f64; steps], at: [i32; r]) -> (trace: [f64; steps, r]);
    domain { [t, i, j, y, x, k]: 0 <= t < steps and 0 <= i, j < n and 0 <= y, x < n + 2 and 0 <= k < r };
    assume n >= 1;
    let u[y, x] = 0.0;
    let old[i, j] = 0.0;
    for t {
        let next[i, j] = 2 * u[i + 1, j + 1] - old[i, j] + speed[i, j]
            * (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2] - 4 * u[i + 1, j + 1]);
        old[i, j] = u[i + 1, j + 1];
        u[i + 1, j + 1] = next[i, j];
        u[1, 1] += pulse[t];
        trace[t, k] = u[1, at[k]];
    }";

#[test]
fn a_wave_speeds_gradient_matches_differences_in_little_memory() {
    let (n, steps) = (3, 7);
    let with = |case: Case, speed: &[f64]| {
        let sized = case.size("n", n).size("steps", steps).size("r", 2).array("at", &[2, 3]);
        sized.array("speed", speed).array("pulse", &[1.0, -0.5, 0.25, 0.0, 0.0, 0.0, 0.0])
    };
    let speed = Vec::from_iter((0..n * n).map(|at| 0.1 + 0.02 * at as f64));
    let mut forward = Some(Case::new(&format!("{WAVE} transforms {{}}")));
    let mut total = |at: usize, step: f64| {
        let mut moved = speed.clone();
        moved[at] += step;
        let case = with(forward.take().unwrap(), &moved);
        let case = forward.insert(case);
        case.expected().get::<f64>("trace").iter().sum::<f64>()
    };
    let differences =
        Vec::from_iter((0..n * n).map(|at| (total(at, 1e-6) - total(at, -1e-6)) / 2e-6));
    let reverse =
        Case::last(&format!("{WAVE} kernel Reverse = vjp(Wave, wrt = [speed]);")).on_own_targets();
    let reverse = with(reverse, &speed).array("d_trace", &[1.0; 14]);
    assert_close(&reverse.run().get::<f64>("d_speed"), &differences, 1e-7);
    assert_eq!(reverse.warnings, []);
    assert!(on_gpus(&reverse.report).contains("ceil(sqrt(steps))"), "{}", reverse.report);
}

#[test]
fn memory_grows_as_the_root_of_the_steps() -> Result<(), kernel_runtime::Error> {
    let queue = Queue::host()?;
    let start = array(&queue, [1000], &[1.0; 1000]);
    for (steps, root) in [(100, 10), (10_000, 100), (1_000_000, 1000)] {
        let bytes = Sensitivity::scratch_bytes(&queue, &start, 0.0, steps, &start)?;
        assert!(bytes <= (2 * root + 4) * 8 * 1024, "{bytes} bytes for {steps} steps");
    }
    Ok(())
}

#[test]
fn stencils_and_contractions_need_no_atomics() {
    let text =
        "kernel K(u: [f32; n, n], w: [f32; 3], a: [f32; n, m]) -> (v: [f32; n, n], c: [f32; n, m]);
        domain { [i, j, k, r, l]: 0 <= i, j, k < n and 0 <= r < 3 and 0 <= l < m };
        v[i, j] = sum(r, w[r] * u[min(i + r, n - 1), j]) + u[i / 2, (j + 1) % n];
        c[i, l] = sum(k, u[i, k] * a[k, l]);
        kernel Reverse = vjp(K, wrt = [u, w, a]);";
    let case = Case::last(text).on_own_targets().size("n", 5).size("m", 3);
    assert!(!case.source(Target::Cuda).contains("atomic"), "{}", case.report);
    case.check_random();
}

#[test]
fn a_gather_goes_back_as_a_scatter() {
    let text = "kernel Csr(rows: [u32; n + 1], columns: [u32; z], values: [f64; z], x: [f64; m]) -> (y: [f64; n]);
        domain { [i]: 0 <= i < n };
        domain { [j]: rows[i] <= j < rows[i + 1] };
        y[i] = sum(j, values[j] * x[columns[j]]);
        kernel Reverse = vjp(Csr, wrt = [values, x]);";
    let case = Case::last(text).size("n", 2).size("z", 3).size("m", 2).array("rows", &[0u32, 2, 3]);
    let case = case.array("columns", &[0u32, 1, 1]).array("values", &[2.0, 3.0, 5.0]);
    let got = case.array("x", &[7.0, 11.0]).array("d_y", &[1.0, 10.0]).run();
    assert_eq!(got.get::<f64>("d_values"), [7.0, 11.0, 110.0]);
    assert_eq!(got.get::<f64>("d_x"), [2.0, 53.0]);
}

#[test]
fn the_first_of_a_tie_takes_all_and_a_product_survives_zeros() {
    let text = "kernel K(a: [f64; n], b: [f64; n]) -> (top: f64, all: f64, kinks: f64);
        domain { [i]: 0 <= i < n };
        assume n >= 3;
        top = reduce_max(i, a[i]);
        all = product(i, b[i]);
        kinks = 100 * max(a[1], a[2]) + abs(b[1]);
        kernel Reverse = vjp(K, wrt = [a, b]);";
    let case =
        Case::last(text).size("n", 3).array("a", &[1.0, 4.0, 4.0]).array("b", &[2.0, 0.0, 3.0]);
    let got = ["d_top", "d_all", "d_kinks"]
        .iter()
        .fold(case, |case, seed| case.array(seed, &[1.0]))
        .run();
    assert_eq!(got.get::<f64>("d_a"), [0.0, 101.0, 0.0]);
    assert_eq!(got.get::<f64>("d_b"), [0.0, 6.0, 0.0]);
}

#[test]
fn a_complex_maps_adjoint_is_its_conjugate_transpose() {
    let text = "kernel K(z: [c64; 1], by: c64) -> (w: [c64; 1], norm: f64);
        w[0] = by * z[0];
        norm = abs(z[0]);
        kernel Reverse = vjp(K, wrt = [z]);";
    let case =
        Case::last(text).array("z", &[Complex::new(3.0, 4.0)]).scalar("by", Complex::new(0.0, 2.0));
    let got = case.array("d_w", &[Complex::new(1.0, 0.0)]).array("d_norm", &[5.0]).run();
    let [gradient] = got.get::<Complex<f64>>("d_z")[..] else { panic!() };
    assert_close(&[gradient.re, gradient.im], &[3.0, 2.0], 1e-14);
}

#[test]
fn a_kernel_with_no_outputs_has_its_changed_arrays_for_results() {
    let text = "kernel Square(x: mut [f16; n]);
        domain { [i]: 0 <= i < n };
        x[i] *= x[i];
        kernel Twice = jvp(vjp(Square, wrt = [x]), wrt = [x]);";
    let halves = |values: [f32; 2]| values.map(kernel_runtime::half::f16::from_f32);
    let case = Case::last(text).size("n", 2).array("x", &halves([3.0, 5.0]));
    let got = case.array("d_x_2", &halves([1.0, 2.0])).array("d_x_3", &halves([7.0, 4.0])).run();
    assert_eq!(got.get::<kernel_runtime::half::f16>("d_d_x"), halves([14.0, 16.0]));
}

#[test]
fn tangents_go_through_a_while() {
    let text = "kernel Root(a: [f64; n]) -> (x: [f64; n]);
        domain { [i]: 0 <= i < n };
        x[i] = a[i];
        while abs(x[i] * x[i] - a[i]) > 1e-14 * a[i] { x[i] = (x[i] + a[i] / x[i]) / 2; }
        kernel Forward = jvp(Root, wrt = [a]);";
    let got =
        Case::last(text).size("n", 2).array("a", &[4.0, 25.0]).array("d_a", &[1.0, 2.0]).run();
    assert_close(&got.get::<f64>("d_x"), &[0.25, 0.2], 1e-12);
}

#[test]
fn the_c_library_works_out_its_own_checkpoints() {
    let caller = "#include \"kernel.h\"
        int main(void) {
          double start = 2, seed = 1, d_start, d_rate;
          for (int steps = 0; steps < 40; ++steps) {
            if (Sensitivity(&start, 0, steps, &seed, &d_start, &d_rate, 1) != KERNEL_OK) return 1;
            if (d_start != 1 || d_rate != steps * (steps + 1)) return 2;
          }
        }";
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("kernel.h", Sensitivity::C_HEADER),
        ("kernel.c", Sensitivity::C_LIBRARY),
        ("main.c", caller),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut shell = std::process::Command::new("sh");
    let status =
        shell.args(["-c", "cc main.c kernel.c -lm && ./a.out"]).current_dir(&folder).status();
    assert_eq!(status.unwrap().code(), Some(0));
}

#[test]
fn a_tuple_may_hold_an_extreme_of_what_it_overwrites() {
    let text = "kernel K(x: mut [f64; 3]) -> (y: [f64; 2]);
        domain { [k]: 0 <= k < 3 };
        (y[0], x[0]) = (x[0], 2 * reduce_min(k, x[k]));
        y[1] = x[0];
        kernel Reverse = vjp(K, wrt = [x]);";
    let got = Case::last(text).array("x", &[5.0, 3.0, 4.0]).array("d_y", &[1.0, 10.0]).run();
    assert_eq!(got.get::<f64>("d_x"), [1.0, 20.0, 0.0]);
}

#[test]
fn sums_between_checkpoints_are_shared_among_work_items() {
    let text = "kernel Decay(start: [f64; n], steps: usize) -> (x: [f64; n]);
        domain { [t, i, j]: 0 <= t < steps and 0 <= i, j < n };
        x[i] = start[i];
        for t {
            let total = sum(j, (t + 1) * x[j] * x[j]);
            x[i] /= 1 + total;
        }
        kernel Reverse = vjp(Decay, wrt = [start]);";
    let case = Case::last(text).on_own_targets();
    assert_eq!(case.warnings, []);
    assert!(!case.report.contains("were refused"), "{}", case.report);
    case.size("n", 5).size("steps", 5).check_random();
}

#[test]
fn an_extreme_of_elements_passes_over_nans_and_may_have_no_terms() {
    let text = "kernel K(a: [f32; n, m]) -> (top: [f32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < m };
        top[i] = 2 * reduce_max(j, a[i, j]);
        kernel Reverse = vjp(K, wrt = [a]);";
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    let case = Case::last(text).size("n", 3).array("d_top", &[1.0f32, 2.0, 3.0]);
    let case = case.size("m", 3).array("a", &[nan, 1.0, 1.0, nan, nan, nan, low, low, low]);
    assert_eq!(case.run().get::<f32>("d_a"), [0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 6.0, 0.0, 0.0]);
    assert_eq!(case.size("m", 0).array::<f32>("a", &[]).run().get::<f32>("d_a"), []);
}
