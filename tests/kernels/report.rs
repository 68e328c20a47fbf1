//! What the compiler tells about a schedule.

use test_support::Case;

#[track_caller]
fn assert_has(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.contains(line), "no `{line}` in:\n{text}");
    }
}

#[test]
fn a_tiled_product_shows_its_barriers_memory_counts_and_strides() {
    let case = Case::new(
        "kernel Product(a: [f32; 16 * n, 64], b: [f32; 64, 16], n: usize) -> (c: [f32; 16 * n, 16]);
        domain { [i, j, k]: 0 <= i < 16 * n and 0 <= j < 16 and 0 <= k < 64 };
        c[i, j] = sum(k, a[i, k] * b[k, j]);
        transforms {
            split_iname(i, 16, outer_tag = g.0, inner_tag = l.1); tag_inames(j: l.0);
            split_iname(k, 16); add_prefetch(a, [i_inner, k_inner]);
        }",
    );
    // Each of 256 n outputs takes 64 multiplications and additions, and 64 loads of `b`.
    assert_has(
        &case.report,
        &[
            "floating-point operations: 32768*n\n",
            "bytes loaded from a: 4096*n\n",
            "bytes loaded from b: 65536*n\n",
            "bytes stored to c: 1024*n\n",
            "for k_outer in 0..4",
            "barrier: work items write `a_fetch`, then others read it",
            "bytes of local memory for each group",
            "a_fetch: [f32; 16, 16], local",
            "1 along j",
        ],
    );
    assert_eq!(case.report.matches("barrier: ").count(), 2, "{}", case.report);
}

#[test]
fn a_triangle_is_counted_exactly() {
    let case = Case::new(
        "kernel Lower(a: [f64; n, n], x: [f64; n]) -> (y: [f64; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j <= i };
        y[i] = sum(j, a[i, j] * x[j]); transforms {}",
    );
    assert_has(&case.report, &["operations: n^2 + n\n", "bytes loaded from a: 4*n^2 + 4*n\n"]);
}

#[test]
fn index_functions_are_shown_as_they_were_written() {
    let written = [
        "max(i - 1, 0)",
        "min(i + 1, n - 1)",
        "abs(i - 3)",
        "min(max(i - 2, 0), 5)",
        "max(max(i, j), m)",
        "j + 2*max(i, m)",
        "j - max(i, 1)",
        "3*abs(i - j) + 1",
    ];
    let statements = written.map(|value| format!("x[i, j] = {value};")).concat();
    let case = Case::new(&format!(
        "kernel Edges(n: usize, m: usize) -> (x: [i64; n, n]); domain {{ [i, j]: 0 <= i, j < n }};
        {statements} x[i, j] = (i - 4) / 3; x[i, j] = abs(i - j) < 3; transforms {{}}"
    ));
    for value in written.into_iter().chain(["trunc((i - 4)/3)", "(abs(i - j) <= 2) as i64"]) {
        assert_has(&case.report, &[&format!("x[i, j] = {value}\n")]);
    }
}

#[test]
fn a_subscript_that_wraps_is_shown_as_a_remainder() {
    let written = ["i + 1", "i - 1", "i + j - 1"].map(|index| format!("a[mod_floor({index}, n)]"));
    let case = Case::new(&format!(
        "kernel Ring(a: [i32; n]) -> (x: [i32; n, 3]); assume n > 2;
        domain {{ [i, j]: 0 <= i < n and 0 <= j < 3 }}; x[i, j] = {}; transforms {{}}",
        written.join(" + ")
    ));
    assert_has(&case.report, &written.each_ref().map(String::as_str));
}

#[test]
fn bounds_from_data_are_shown_and_counted_as_they_are_read() {
    let text = "kernel Rows(rows: [u32; n + 1], a: [f32; m]) -> (y: [f32; n]);
        domain { [i, j]: 0 <= i < n and rows[i] <= j < rows[i + 1] };";
    for statement in ["y[i] = sum(j, a[j]);", "for i { y[i] += a[j]; }"] {
        let case = Case::new(&format!("{text} {statement} transforms {{}}"));
        let bytes = "from a: 4*sum([i in 0..n], rows[i + 1] - rows[i])\n";
        assert_has(&case.report, &["j in rows[i]..rows[i + 1]", bytes]);
    }
}

#[test]
fn an_output_is_zeroed_only_if_the_kernel_may_skip_some_of_it() {
    let case = Case::new(
        "kernel Fill() -> (all: [i32; 8], half: [i32; 16]); domain { [i]: 0 <= i < 8 };
        all[i] = 1; half[2 * i] = 1; transforms {}",
    );
    assert!(case.report.contains("half: zeroed") && !case.report.contains("all: zeroed"));
}

#[test]
fn only_a_gpu_block_warns_of_an_uncoalesced_access() {
    let warnings = |block: &str, tags: &str| {
        let case = Case::new(&format!(
            "kernel Copy(a: [f32; 32, n]) -> (b: [f32; 32, n]);
            domain {{ [i, j]: 0 <= i < 32 and 0 <= j < n }}; b[i, j] = a[i, j];
            {block} {{ tag_inames({tags}); }}"
        ));
        case.warnings.iter().map(|warning| warning.message.clone() + "\n").collect::<String>()
    };
    let found = warnings("transforms gpu", "i: l.0, j: g.0");
    assert_has(&found, &["loads of `a` are not coalesced", "stores of `b`", "n elements apart"]);
    assert_eq!(warnings("transforms gpu", "i: g.0, j: l.0"), "");
    assert_eq!(warnings("transforms cpu", "i: l.0, j: g.0"), "");
}
