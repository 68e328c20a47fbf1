//! What teams of subgroups read of local memory, and when.

use crate::{Kernel, gpu};
use code_interpreter::Failure;
use kernel_compiler::code::{Stmt, TeamStep};

fn product(a: [&str; 2], b: [&str; 2], [columns, terms, depth]: [i64; 3]) -> Kernel {
    gpu(&format!(
        "kernel Product(a: [f16; {}], b: [f16; {}]) -> (c: [f32; n, m]);
        domain {{ [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l }};
        c[i, j] = sum(k, a[{}] as f32 * b[{}] as f32);
        transforms {{
            split_iname(i, 64, outer_tag = g.1); split_iname(j, {columns}, outer_tag = g.0);
            split_iname(k, {terms}); use_matrix_instructions(i_inner, j_inner, k_inner, teams = true);
            add_prefetch(a, [i_inner, k_inner], pad = true); add_prefetch(b, [j_inner, k_inner], pad = true);
            swizzle(a_fetch, b_fetch); pipeline_loop(k_outer, {depth});
        }}",
        a[0], b[0], a[1], b[1]
    ))
}

const ROWS: [[&str; 2]; 2] = [["n, l", "i, k"], ["l, n", "k, i"]];
const COLUMNS: [[&str; 2]; 2] = [["m, l", "j, k"], ["l, m", "k, j"]];

#[test]
fn factors_lie_either_way_in_panels_of_any_width() {
    for (a, b, tile) in [(0, 0, [16, 48, 2]), (1, 1, [48, 16, 3])] {
        product(ROWS[a], COLUMNS[b], tile).agrees(&[50; 3]);
    }
}

#[test]
fn a_team_that_lags_too_far_races_with_the_fetches() {
    fn wait_less(body: &mut [Stmt]) {
        for stmt in body {
            if let Stmt::Team(TeamStep::Wait { pending: pending @ 1, .. }) = stmt {
                *pending = 2;
            }
            stmt.bodies_mut().into_iter().for_each(wait_less);
        }
    }
    let (mut kernel, sizes) = (product(ROWS[0], COLUMNS[1], [16, 16, 4]), [9, 87, 9]);
    kernel.agrees(&sizes);
    wait_less(&mut kernel.lowered.module.entries[0].body);
    let outcome = kernel.interpret(&sizes, &mut kernel.inputs(&sizes));
    assert!(matches!(outcome, Err(Failure::Defect(_))), "{outcome:?}");
}
