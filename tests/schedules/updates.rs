//! `buffer_atomics`.

use crate::scheduled::{checked, refused};
use kernel_compiler::tree::Space::Local;

const GROUPS: &str =
    "split_iname(i, 64, outer_tag = g.0); split_iname(i_inner, 16, inner_tag = l.0);";

fn kernel(count: &str, statements: &str) -> String {
    format!(
        "kernel Count(x: [i32; n], count: mut [{count}]);
        domain {{ [i]: 0 <= i < n }}; {statements}"
    )
}

#[test]
fn a_group_gathers_each_kind_of_update() {
    let script = format!("{GROUPS} buffer_atomics(count);");
    for update in ["AT += x[i]", "AT *= x[i] | 1", "AT &= x[i]", "AT ^= x[i]", "AT = min(AT, x[i])"]
    {
        let update = update.replace("AT", "count[mod_floor(x[i], 8)]");
        let count = checked(&kernel("i32; 8", &format!("atomic {update};")), &script, &[0, 5, 150]);
        assert_eq!(count.order(), "count_updates | count_updates | count");
        assert_eq!(count.held("count_updates"), (Local, 8));
    }
}

#[test]
fn what_cannot_be_gathered_is_refused() {
    for (count, statements, why) in [
        ("i32; n", "atomic count[i] += x[i];", "not known at compile time"),
        ("i32; 8", "atomic count[0] += x[i]; atomic count[1] |= x[i];", "of one kind"),
        ("f32; 8", "atomic count[0] *= x[i] as f32;", "added to in its own type"),
    ] {
        refused(&kernel(count, statements), "buffer_atomics(count);", "buffer_atomics", &[why]);
    }
    let count = kernel("i32; 8", "atomic count[0] += x[i];");
    refused(&count, "buffer_atomics(x);", "buffer_atomics", &["not updated"]);
    refused(&count, "buffer_atomics(count, space = global);", "global", &["`private` or `local`"]);
}
