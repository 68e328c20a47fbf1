//! What the scheduler makes of intermediates.

use crate::on_gpus;
use test_support::Case;

const SMOOTH: &str = "kernel Smooth(u: [f64; n + 2, n + 2]) -> (v: [f64; n, n]);
    domain { [i, j]: 0 <= i, j < n };
    v[i, j] = 0.25 * (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]);";

/// Of the default schedule for GPUs.
fn launches(case: &Case) -> usize {
    on_gpus(&case.report).lines().filter(|line| line.trim_start().starts_with("launch ")).count()
}

#[test]
fn a_chain_of_stencils_is_one_launch() {
    let chain = "kernel K(u: [f64; n + 4, n + 4]) -> (v: [f64; n, n]); v = Smooth(Smooth(u));";
    let case = Case::last(&[SMOOTH, chain].concat()).on_own_targets();
    assert_eq!(launches(&case), 1, "{}", case.report);
    case.size("n", 37).check_random();
}

#[test]
fn an_element_is_gathered_contracted_and_scattered_in_one_launch() {
    let text = "kernel Gather(u: [f64; m], node: [i32; n, 4]) -> (local: [f64; n, 4]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 4 };
        local[e, i] = u[node[e, i]];

        kernel Apply(b: [f64; 4, 4], u: [f64; 4]) -> (v: [f64; 4]);
        domain { [i, s]: 0 <= i, s < 4 };
        v[i] = sum(s, b[i, s] * u[s]);

        kernel K(u: [f64; m], node: [i32; n, 4], b: [f64; 4, 4]) -> (v: [f64; m]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 4 };
        let local = Gather(u, node);
        let twice[e, :] = Apply(b, Apply(b, local[e, :]));
        atomic v[node[e, i]] += twice[e, i];";
    let case = Case::last(text).on_own_targets();
    assert_eq!(launches(&case), 1, "{}", case.report);
    assert!(!on_gpus(&case.report).contains("scratch"), "{}", case.report);
    case.size("m", 30).size("n", 21).check_random();
}

#[test]
fn a_long_sum_that_is_used_again_is_stored() {
    let text = "kernel Times(a: [f32; n, n], x: [f32; n]) -> (y: [f32; n]);
        domain { [i, j]: 0 <= i, j < n };
        y[i] = sum(j, a[i, j] * x[j]);
        kernel K(a: [f32; n, n], x: [f32; n]) -> (y: [f32; n]);
        y = Times(a, Times(a, x));";
    let case = Case::last(text).on_own_targets();
    assert!(!case.report.contains("assignment_to_subst"), "{}", case.report);
    case.size("n", 19).check_random();
}

#[test]
fn a_script_fuses_what_it_names_and_reaches_the_callees_loops() {
    let chain = |directives: &str| {
        let text = format!(
            "{SMOOTH} kernel K(u: [f64; n + 4, n + 4]) -> (v: [f64; n, n]);
            let once = Smooth(u);
            v = Smooth(once);
            transforms {{
                split_iname(i, 4, outer_tag = g.1, inner_tag = l.1);
                split_iname(j, 8, outer_tag = g.0, inner_tag = l.0);
                {directives}
            }}"
        );
        let case = Case::last(&text).size("n", 11);
        case.check_random();
        launches(&case)
    };
    assert_eq!(chain("add_gbarrier(before = v);"), 2);
    assert_eq!(chain("assignment_to_subst(once); precompute(once, [i_inner, j_inner]);"), 1);
}

#[test]
fn the_rules_of_a_second_call_are_numbered() {
    let text = "kernel F(u: [f64; n, 4]) -> (v: [f64; n, 4]);
        domain { [e, i, s]: 0 <= e < n and 0 <= i, s < 4 };
        square(a) := u[e, a] * u[e, a];
        v[e, i] = sum(s, square(s)) - square(i);

        kernel K(a: [f64; n, 4], b: [f64; n, 4]) -> (x: [f64; n, 4], y: [f64; n, 4]);
        x = F(a);
        y = F(b);
        transforms { tag_inames(e: g.0, i: l.0); precompute(square_2, [i, s]); }";
    Case::last(text).size("n", 3).check_random();
}
