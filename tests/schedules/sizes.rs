//! Each launch takes the variant that suits its sizes.

use kernel_ir::spec::Serves;
use kernel_runtime::{Queue, Schedules};
use test_support::Case;

const ROWS: &str = "kernel Rows(a: [f32; n, m]) -> (out: [f32; n]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m }; out[i] = sum(j, a[i, j]);";
const PRODUCT: &str = "kernel Product(a: [f32; p, n], b: [f32; p, m]) -> (c: [f32; n, m]);
    domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < p };
    c[i, j] = sum(k, a[k, i] * b[k, j]);";

#[test]
fn every_variant_is_right_at_sizes_that_are_not_its_own() {
    let rows = if test_support::is_simulated() { 9 } else { 300 };
    for (n, m) in [(1, 700), (rows, 3)] {
        Case::new(ROWS).on_own_targets().size("n", n).size("m", m).check_random();
    }
}

mod native {
    use super::*;

    /// The launches of the GPU's variant for these sizes, and the work items that the first starts.
    fn launched(text: &str, sizes: &[(&str, usize)]) -> (usize, i64) {
        let case =
            sizes.iter().fold(Case::new(text), |case, (name, value)| case.size(name, *value));
        let chosen = case.chosen(&Queue::host().unwrap().with_schedules(Schedules::Gpu));
        let spec = case.spec();
        let variant = spec.variants.iter().filter(|each| each.serves == Serves::Gpu).nth(chosen);
        let entries = &variant.unwrap().launches.entries;
        let value =
            |var| sizes.iter().find(|size| size.0 == spec.program.vars.name(var)).unwrap().1 as i64;
        let counts = entries[0].groups.iter().chain([&entries[0].items]);
        (entries.len(), counts.map(|count| count.eval(&value).unwrap()).product())
    }

    #[test]
    fn few_long_rows_are_divided_and_many_short_ones_share_groups() {
        let (launches, items) = launched(ROWS, &[("n", 4), ("m", 10_000_000)]);
        assert!(launches == 2 && items > 100_000, "{launches} launches, {items} work items");
        let (launches, items) = launched(ROWS, &[("n", 4_000_000), ("m", 10)]);
        assert!(launches == 1 && items <= 4 * 4_001_000, "{launches} launches, {items} work items");
    }

    #[test]
    fn a_thin_product_divides_its_sum_and_a_square_one_does_not() {
        assert_eq!(launched(PRODUCT, &[("n", 16), ("m", 16), ("p", 2_000_000)]).0, 2);
        assert_eq!(launched(PRODUCT, &[("n", 4096), ("m", 4096), ("p", 4096)]).0, 1);
    }

    #[test]
    fn the_report_says_when_each_variant_is_chosen() {
        let report = Case::new(ROWS).report;
        for words in ["Candidate 1, chosen at sizes such as", "m = 12", "floor, limited by"] {
            assert!(report.contains(words), "no `{words}` in:\n{report}");
        }
    }

    /// One accumulator would be a hundredth out.
    #[test]
    fn a_long_sum_keeps_its_digits() {
        const TERMS: usize = 2_000_000;
        let exact = f64::from(0.1_f32) * TERMS as f64;
        let columns = "kernel Columns(a: [f32; m, n]) -> (out: [f32; n]);
            domain { [i, j]: 0 <= i < n and 0 <= j < m }; out[i] = sum(j, a[j, i]);";
        for text in [ROWS, columns] {
            let case = Case::new(text).size("n", 2).size("m", TERMS);
            let case = case.array("a", &vec![0.1_f32; 2 * TERMS]);
            for schedules in [Schedules::Gpu, Schedules::Cpu] {
                let sums = case.run_on(&Queue::host().unwrap().with_schedules(schedules));
                let error = (f64::from(sums.get::<f32>("out")[1]) / exact - 1.0).abs();
                assert!(error < 1e-4, "{error} with {schedules:?} for\n{text}");
            }
        }
    }
}

#[test]
fn a_sum_that_a_condition_keeps_in_bounds_is_not_made_in_parts() {
    let case = Case::new(
        "kernel Shifted(a: [i32; n, m]) -> (y: [i32; n + 1]);
        domain { [i, j]: 0 <= i <= n and 0 <= j < m };
        y[i] = if i < n { sum(j, a[i, j]) } else { 7 };",
    );
    assert_eq!(case.warnings, []);
    assert!(!case.report.contains("would leave an array"), "{}", case.report);
    let case = case.on_own_targets().size("n", 1).size("m", 3).array("a", &[1, 2, 3]);
    assert_eq!(case.run().get::<i32>("y"), [6, 7]);
}
