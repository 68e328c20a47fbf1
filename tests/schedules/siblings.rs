//! `fuse_reductions`.

use crate::scheduled::{checked, refused};
use kernel_compiler::tree::{Node, Role};
use test_support::Case;

const MOMENTS: &str = "kernel Moments(a: [i32; n, m]) -> (first: [i32; n], most: [i32; n]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    first[i] = 3 + sum(j, a[i, j]);
    most[i] = reduce_max(j, a[i, j] * a[i, j]);";

const FUSE: &str = "fuse_reductions([first, most]);";

#[test]
fn statements_share_one_pass() {
    let spread = "split_iname(j, 4, inner_tag = l.0); reduce_in_subgroups(j_inner);
        split_iname(i, 8, outer_tag = g.0, inner_tag = l.1);";
    for before in ["", spread] {
        let kernel = checked(MOMENTS, &format!("{before} {FUSE}"), &[0, 13]);
        let adds_to_both = |node: &Node| {
            matches!(node, Node::Leaf(leaf)
                if matches!(leaf.role, Role::Accumulate { .. }) && leaf.work.assignments.len() == 2)
        };
        assert_eq!(kernel.count(adds_to_both), 1);
    }
}

#[test]
fn the_scheduler_fuses_only_sums_that_do_not_wait_for_each_other() {
    let dependent = MOMENTS.replace("* a[i, j]", "- first[i]");
    assert!(Case::new(MOMENTS).report.contains("fuse_reductions"));
    assert!(!Case::new(&dependent).report.contains("fuse_reductions"));
    refused(&dependent, FUSE, "fuse_reductions", &["first"]);
    let unlike = format!("split_iname(j, 4, within = most); {FUSE}");
    refused(MOMENTS, &unlike, "fuse_reductions", &["over the same loops"]);
}
