//! A user's whole program: the 2D spectral-element Laplacian, staged through local memory.

#![forbid(unsafe_code)]

include!("../outside/laplacian.rs");

#[test]
fn the_laplacian_is_right_on_every_target() {
    let (u, g, d) = (data(3 * 64, 7), data(9 * 64, 5), data(64, 11));
    let expected = expected(3, &u, &g, &d);
    test_support::on_every_queue::<SemLap>(|queue| {
        let u = Array::from_slice(queue, [3, 8, 8], &u)?;
        let g = Array::from_slice(queue, [3, 3, 8, 8], &g)?;
        let d = Array::from_slice(queue, [8, 8], &d)?;
        assert_eq!(SemLap::launch(queue, &u, &g, &d, 3)?.to_vec()?, expected);
        assert_eq!(SemLap::reference(queue, &u, &g, &d, 3)?.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn auto_test_counts_each_rule_once() {
    test_support::each_queue(|queue| {
        let report = SemLap::auto_test(queue, 2)?;
        // At each point: four sums of eight products, two rules of three operations, and one addition.
        assert_eq!(report.flops, 2 * 64 * (4 * 16 + 2 * 3 + 1));
        assert_eq!(report.bytes, 4 * (5 * 2 * 64 + 64));
        assert!(report.error < 1e-5 && report.gigabytes_per_second() > 0.0, "{report}");
        Ok(())
    });
}

mod native {
    use super::*;

    #[test]
    fn the_program_runs_on_the_best_device() {
        let (u, g, d) = (data(5 * 64, 7), data(15 * 64, 5), data(64, 11));
        assert_eq!(apply(5, &u, &g, &d).unwrap(), expected(5, &u, &g, &d));
    }
}
