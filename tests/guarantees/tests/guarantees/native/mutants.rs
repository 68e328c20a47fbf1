//! The verifier refuses every damaged tree that does harm when it runs.

use crate::survey;
use kernel_guarantees::{Depth, Mutation, Platforms, Verdict, trial};
use std::collections::BTreeSet;

const MUTATE: Depth = Depth { mutants: true, devices: false, only: None };

/// Between them these have every kind of node and storage, whatever the random kernels have.
const KERNELS: [&str; 15] = [
    "kernel Rows(rows: [i32; n + 1], a: [i32; z]) -> (y: [i32; n]);
     domain { [i]: 0 <= i < n };
     domain { [j]: rows[i] <= j < rows[i + 1] };
     y[i] = sum(j, a[j]);
     transforms {
         split_iname(j, 2, inner_tag = l.0);
         split_iname(i, 16, outer_tag = g.0, inner_tag = l.1);
         reduce_in_subgroups(j_inner, share_after = 1);
     }",
    "kernel Norms(a: [i32; n, 9]) -> (y: [i32; n]);
     domain { [i, j]: 0 <= i < n and 0 <= j < 9 };
     y[i] = sum(j, a[i, j] * a[i, j]);
     transforms {
         split_iname(j, 4, inner_tag = l.0);
         split_iname(i, 2, outer_tag = g.0, inner_tag = l.1);
         reduce_in_subgroups(j_inner);
     }",
    "kernel Apply(d: [i32; 4, 4], u: [i32; n, 4]) -> (out: [i32; n, 4]);
     domain { [e, i, m]: 0 <= e < n and 0 <= i, m < 4 };
     out[e, i] = sum(m, d[i, m] * u[e, m]);
     transforms {
         split_iname(e, 2, outer_tag = g.0, inner_tag = l.1);
         tag_inames(i: l.0, m: unr);
         add_prefetch(u[e, :]);
         shuffle_in_subgroups(u_fetch);
     }",
    "kernel Tiles(a: [f64; n, 13], b: [f64; 13, m]) -> (c: [f64; n, m]);
     domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < 13 };
     c[i, j] = sum(k, a[i, k] * b[k, j]);
     transforms {
         split_iname(i, 16, outer_tag = g.1);
         split_iname(j, 8, outer_tag = g.0);
         split_iname(k, 4);
         add_prefetch(a, [i_inner, k_inner], pad = true);
         add_prefetch(b, [k_inner, j_inner], pad = true);
         use_matrix_instructions(i_inner, j_inner, k_inner);
         pipeline_loop(k_outer, 3);
     }",
    "kernel Swizzled(a: [i32; n, 3, 8]) -> (b: [i32; n, 8, 3]);
     domain { [e, i, j]: 0 <= e < n and 0 <= i < 3 and 0 <= j < 8 };
     b[e, j, i] = a[e, i, j];
     transforms {
         tag_inames(e: g.0, i: l.0);
         add_prefetch(a[e, :, :], space = local);
         swizzle(a_fetch);
     }",
    "kernel Laplacian(u: [i32; K, 4, 4], D: [i32; 4, 4]) -> (lap: [i32; K, 4, 4]);
     domain { [e, i, j, m, o]: 0 <= e < K and 0 <= i, j, m, o < 4 };
     ur(a, b) := sum(o, D[a, o] * u[e, o, b]);
     us(a, b) := sum(o, D[b, o] * u[e, a, o]);
     lap[e, i, j] = sum(m, D[m, i] * ur(m, j)) + sum(m, D[m, j] * us(i, m));
     transforms {
         tag_inames(e: g.0, i: l.0, j: l.1);
         add_prefetch(D[:, :]);
         add_prefetch(u[e, :, :]);
         precompute(ur(m, j), [m, j]);
         precompute(us(i, m), [i, m]);
     }",
    "kernel Product(a: [i32; n, p], b: [i32; p, m]) -> (c: [i32; n, m]);
     domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < p };
     c[i, j] = sum(k, a[i, k] * b[k, j]);
     transforms {
         split_iname(i, 2, outer_tag = g.1, inner_tag = l.1);
         split_iname(j, 3, outer_tag = g.0, inner_tag = l.0);
         split_iname(k, 2);
         add_prefetch(a, [i_inner, k_inner]);
         add_prefetch(b, [k_inner, j_inner]);
     }",
    // `last` may replace `turned` in place. `turned` may not replace `first`.
    "kernel Turn(u: [i32; K, 3, 3]) -> (out: [i32; K, 3, 3]);
     domain { [e, i, j]: 0 <= e < K and 0 <= i, j < 3 };
     first(a, b) := 2 * u[e, a, b];
     turned(a, b) := first(b, a) + 1;
     last(a, b) := 3 * turned(a, b);
     out[e, i, j] = last(j, i);
     transforms {
         tag_inames(e: g.0, i: l.1, j: l.0);
         precompute(last, line = a);
         precompute(turned, line = b);
         precompute(first, line = b);
     }",
    "kernel Padded(a: [i32; n, p], x: [i32; p]) -> (y: [i32; n]);
     domain { [i, k]: 0 <= i < n and 0 <= k < p };
     y[i] = sum(k, a[i, k] * x[k]);
     transforms {
         split_iname(i, 4, outer_tag = g.0, inner_tag = l.0);
         split_iname(k, 4);
         add_prefetch(a, [i_inner, k_inner], pad = true);
     }",
    "kernel Count(x: [i32; n], count: mut [i32; 4]);
     domain { [i]: 0 <= i < n };
     atomic count[i % 4] += x[i];
     transforms {
         split_iname(i, 8, outer_tag = g.0, inner_tag = l.0);
         buffer_atomics(count);
     }",
    "kernel Parts(a: [i32; n]) -> (total: i32);
     domain { [i]: 0 <= i < n };
     total = sum(i, a[i]);
     transforms {
         split_iname(i, 3);
         split_reduction_outward(i_outer, name = part);
         precompute(part, space = global, default_tag = g.0);
     }",
    "kernel Reverse(a: [i32; 8]) -> (b: [i32; 8], c: [i32; 8]);
     domain { [i]: 0 <= i < 8 };
     b[i] = a[i];
     c[i] = b[7 - i];
     transforms { tag_inames(i: l.0); }",
    "kernel Head(a: [i32; 8]) -> (b: [i32; 8]);
     domain { [i]: 0 <= i < 8 };
     for i { if a[i] < 9 { break; } b[i] = 1; }
     transforms {}",
    "kernel Skew(a: mut [i32; 6, 7]);
     domain { [i, j]: 1 <= i < 6 and 0 <= j < 6 };
     a[i, j] = a[i - 1, j + 1] + 1;
     transforms {}",
    "kernel Scan(a: mut [i32; 8]);
     domain { [i]: 1 <= i < 8 };
     a[i] += a[i - 1];
     transforms {}",
];

#[test]
fn every_kind_of_harmful_mutant_is_caught() {
    let mut caught = BTreeSet::new();
    for source in KERNELS {
        match trial(source, MUTATE) {
            Ok(Verdict::Accepted(mutants)) => {
                caught.extend(mutants.into_iter().filter(|(_, harmful)| *harmful).map(|m| m.0));
            }
            other => panic!("{other:?} for\n{source}"),
        }
    }
    let survey = survey(1000..1060, MUTATE, Platforms::default());
    caught.extend(survey.mutants.iter().filter(|(_, counts)| counts[1] > 0).map(|each| *each.0));
    assert_eq!(caught, Mutation::ALL.into());
}
