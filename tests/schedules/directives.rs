//! What all directives share: names, options, constants, candidates and warnings.

use crate::loops::{DOUBLE, PRODUCT};
use crate::scheduled::{checked, compiled, refused};

#[test]
fn a_misspelling_is_offered_the_nearest_name() {
    refused(DOUBLE, "split_inane(i, 4);", "split_inane", &["did you mean `split_iname`"]);
    refused(
        DOUBLE,
        "split_iname(i, 4, iner_tag = l.0);",
        "iner_tag",
        &["did you mean `inner_tag`"],
    );
    let script = "split_iname(i, 4); tag_inames(i_iner: l.0);";
    refused(DOUBLE, script, "i_iner", &["did you mean `i_inner`"]);
    refused(DOUBLE, "stream_stores(oup);", "oup", &["did you mean `out`"]);
}

#[test]
fn a_call_of_the_wrong_form_is_shown_the_right_one() {
    refused(DOUBLE, "split_iname(i);", "split_iname", &["too few", "split_iname(i, 128"]);
    refused(DOUBLE, "group_size(1, 2);", "group_size", &["too many", "group_size(128)"]);
    refused(DOUBLE, "tag_inames(i);", "i", &["`i: l.0`"]);
    refused(DOUBLE, "let x = split_iname(i, 4);", "let x", &["gives no value"]);
    refused(DOUBLE, "auto; split_iname(i, 4);", "auto", &["last directive"]);
}

#[test]
fn a_number_can_depend_on_a_type_parameter() {
    let kernel = |ty| {
        format!(
            "kernel Copy<T in [{ty}]>(a: [T; n]) -> (out: [T; n]);
            domain {{ [i]: 0 <= i < n }}; out[i] = a[i];"
        )
    };
    let script = "split_iname(i, 256 / size_of(T), outer_tag = g.0, inner_tag = l.0);";
    assert_eq!(["u16", "f64"].map(|ty| compiled(&kernel(ty), script).items()), [128, 32]);
    refused(&kernel("f64"), "split_iname(i, size_of(U));", "size_of", &["`size_of(T)`"]);
}

#[test]
fn numbers_can_be_named_and_computed() {
    let kernel = format!("const N = 6; {DOUBLE}");
    let script = "let half = N / 2; split_iname(i, half * (N - 1), inner_tag = l.0);";
    assert_eq!(checked(&kernel, script, &[20]).items(), 15);
    refused(&kernel, "let x = N / 0;", "N / 0", &["divides by zero"]);
}

#[test]
fn lists_of_candidates_give_every_combination() {
    let script =
        "let tile = [4, 8]; split_iname(i, tile, outer_tag = g.0, inner_tag = [l.0, unr]);";
    let tuned = checked(DOUBLE, script, &[13]);
    let variants = &tuned.case.spec().variants;
    let items = variants.iter().map(|each| each.launches.entries[0].items.as_constant().unwrap());
    assert_eq!(items.collect::<Vec<_>>(), [4, 8, 1, 1]);
    for variant in variants {
        let pasted = compiled(DOUBLE, &variant.script);
        assert_eq!(pasted.case.spec().variants[0].sources, variant.sources);
    }
}

#[test]
fn a_tag_can_be_a_candidate() {
    let script = "split_iname(k, 2); tag_inames(k_inner: [unr, for, ilp]);";
    assert_eq!(checked(PRODUCT, script, &[5]).case.spec().variants.len(), 3);
}

#[test]
fn bad_candidates_are_refused() {
    refused(DOUBLE, "split_iname(i, []);", "[]", &["from 1 to 64"]);
    let many = "let a = [1, 2, 3, 4, 5]; let b = [1, 2, 3, 4]; let c = [6, 7, 8, 9];";
    refused(DOUBLE, many, "[6, 7", &["from 1 to 64"]);
    refused(DOUBLE, "split_iname(i, [4, 0]);", "0", &["from 1"]);
}

#[test]
fn a_directive_with_no_effect_is_a_warning() {
    let scripts = [
        "tag_inames(i: g.0); tag_inames(i: g.0);",
        "prioritize_loops(i);",
        "fuse_loops(i);",
        "distribute_loops(i);",
        "stream_stores(out); stream_stores(out);",
        "rename_iname(i, i);",
        "add_gbarrier(before = out);",
        "extract_subst(twice, 2 * a[i]);",
    ];
    for script in scripts {
        assert!(compiled(DOUBLE, script).warnings().contains("has no effect"), "{script}");
    }
    assert_eq!(compiled(DOUBLE, "tag_inames(i: g.0);").warnings(), "");
}
