//! The directives that rewrite loops by a map, or rewrite definitions.

use test_support::{Case, refusal};

/// Each point needs the one above it and the one before it.
fn sweep(directives: &str) -> String {
    format!(
        "kernel K(a: mut [i32; n + 1, 8]);
        domain {{ [i, j]: 1 <= i <= n and 1 <= j < 8 }};
        for i {{ for j {{ a[i, j] += a[i - 1, j] - 3 * a[i, j - 1]; }} }}
        transforms {{ {directives} }}"
    )
}

#[test]
fn a_skewed_sweep_runs_its_wavefronts_in_parallel() {
    let skewed = sweep("map_domain([i, j], [wave: i + j, lane: j]); tag_inames(lane: l.0);");
    for n in [0, 1, 11] {
        Case::new(&skewed).size("n", n).check_random();
    }
}

#[test]
fn a_map_is_checked_like_any_directive() {
    for (map, words) in [
        ("map_domain([i, j], [back: 0 - i, lane: j]);", "would change the result"),
        ("map_domain([i, j], [lane: j, wave: i + j]); tag_inames(lane: g.0);", "`a["),
        ("map_domain([i, j], [wave: i + j]);", "the new loops do not fix `i`"),
        ("map_domain([i, j], [x: i / 2, y: j]);", "the new loops do not fix `i`"),
        ("map_domain([i, j], [x: i * j, y: j]);", "a sum of multiples of the old loops"),
        ("map_domain([i, j], [x: i, x: j]);", "`x` is listed twice"),
    ] {
        let message = refusal(&sweep(map));
        assert!(message.contains(words), "{map}: {message}");
    }
}

#[test]
fn diamond_tiles_step_through_time() {
    let text = "kernel K(u: mut [i32; steps + 1, n + 2]);
        domain { [t, i]: 0 <= t < steps and 1 <= i <= n };
        for t { u[t + 1, i] = u[t, i - 1] - 2 * u[t, i] + u[t, i + 1]; }
        transforms {
            map_domain([t, i], [band: (t + i) / 4 + (t - i) / 4, tile: (t + i) / 4, time: t, x: i]);
        }";
    Case::new(text).size("steps", 9).size("n", 14).check_random();
}

#[test]
fn a_temporary_becomes_a_rule_and_a_rule_is_written_out() {
    let kernel = |change: &str, directives: &str| {
        format!(
            "kernel K(a: mut [f64; n + 1]) -> (out: [f64; n]);
            domain {{ [i, k]: 0 <= i < n and 0 <= k <= n }};
            cube(p) := a[p] * a[p] * a[p];
            let t[k] = cube(k) + 1;
            {change}
            out[i] = t[i + 1] - t[i];
            transforms {{ {directives} }}"
        )
    };
    let parallel = "split_iname(i, 8, outer_tag = g.0, inner_tag = l.0);";
    for rest in ["", "precompute(t, [i_inner]);", "expand_subst(t); precompute(cube, [i_inner]);"] {
        let text = kernel("", &format!("assignment_to_subst(t); {parallel} {rest}"));
        Case::new(&text).size("n", 19).check_random();
    }
    for (change, directives, words) in [
        ("a[0] = 1;", "assignment_to_subst(t);", "changes before it is read"),
        ("for i { t[i + 1] += t[i]; }", "assignment_to_subst(t);", "it is assigned again"),
        ("", "assignment_to_subst(out);", "no temporary has that name"),
        ("", "expand_subst(cub);", "no statement here uses a rule `cub`"),
        ("", "expand_subst(); precompute(cube);", "`cube`"),
    ] {
        let message = refusal(&kernel(change, directives));
        assert!(message.contains(words), "{directives}: {message}");
    }
}

#[test]
fn a_common_factor_is_applied_once() {
    let kernel = "kernel K(w: [f64; n], a: [f64; n, 6], b: [f64; n]) -> (out: [f64; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < 6 };
        for j { out[i] += w[i] * a[i, j]; }
        out[i] -= b[i] * w[i];
        transforms { collect_common_factors_on_increment(out); }";
    assert!(refusal(kernel).contains("needs `#[algebraic]`"));
    let case = Case::new(&format!("#[algebraic] {kernel}"));
    assert!(case.report.contains("bytes loaded from w: 8*n\n"), "{}", case.report);
    case.size("n", 5).check_random();
    let unlike = format!("#[algebraic] {}", kernel.replace("b[i] * w[i]", "b[i]"));
    assert!(refusal(&unlike).contains("no factor in common"));
}

#[test]
fn a_wildcard_tags_every_loop_that_it_matches() {
    let kernel = |tags: &str| {
        format!(
            "kernel K(a: [f32; 4, 6]) -> (out: [f32; 4, 6]);
            domain {{ [i, j]: 0 <= i < 4 and 0 <= j < 6 }};
            out[i, j] = 2 * a[i, j];
            transforms {{ split_iname(i, 2); split_iname(j, 3); tag_inames({tags}); }}"
        )
    };
    let source = |tags| Case::new(&kernel(tags)).report.split("Loops").nth(1).unwrap().to_owned();
    assert_eq!(source("*_inner: unr"), source("i_inner: unr, j_inner: unr"));
    assert_eq!(source("?_outer: unr"), source("i_outer: unr, j_outer: unr"));
    assert!(refusal(&kernel("k*: unr")).contains("`k*`"));
}

#[test]
fn part_of_a_temporary_is_buffered() {
    let text = "kernel K(a: [f64; n, 5]) -> (out: [f64; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < 5 };
        let t[i] = a[i, 0];
        for i { for j { t[i] = t[i] / 2 + a[i, j]; } }
        out[i] = t[n - 1 - i];
        transforms {
            split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);
            add_gbarrier(before = out);
            buffer_array(t, []);
        }";
    let case = Case::new(text);
    assert!(case.report.contains("t_buf"), "{}", case.report);
    case.size("n", 10).check_random();
}
