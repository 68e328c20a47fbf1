//! A refusal is at the directive, and its example is the conflict that the mathematics has.

use kernel_compiler::diagnostics::Severity;
use kernel_compiler::solver::Solver;
use kernel_compiler::verify::{Conflict, refusals};
use kernel_compiler::{driver, sema, syntax};

struct Refused {
    /// The tokens that the error points at, without spaces.
    at: String,
    help: String,
    conflict: Conflict,
}

fn refused(source: &str) -> Refused {
    let (program, scripts) = sema::program(source);
    let solver = Solver::new(program.facts());
    let proposal = driver::as_written(&program, scripts[0].written()).unwrap();
    let refusal = refusals(&program, &proposal.tree, &solver).remove(0);
    let error = refusal.diagnostic;
    assert_eq!(error.severity, Severity::Error, "{}", error.message);
    let at = syntax::parse_text(source).spans.tokens(error.span).to_string().replace(' ', "");
    Refused { at, help: error.help.unwrap(), conflict: refusal.conflict.unwrap() }
}

impl Refused {
    fn indices(&self) -> [&[i64]; 2] {
        self.conflict.iterations.each_ref().map(|each| &each.indices[..])
    }

    fn writes(&self) -> [bool; 2] {
        self.conflict.iterations.each_ref().map(|each| each.writes)
    }
}

#[test]
fn a_recurrence_cannot_run_in_parallel() {
    for tag in ["g.0", "l.0", "vec"] {
        let refused = refused(&format!(
            "kernel Scan(a: mut [i32; 9]); domain {{ [i]: 1 <= i < 9 }};
             a[i] += a[i - 1];
             transforms {{ tag_inames(i: {tag}); }}"
        ));
        assert_eq!(refused.at, format!("i:{tag}"));
        let i = refused.conflict.element[0];
        assert_eq!((refused.indices(), refused.writes()), ([&[i][..], &[i + 1]], [true, false]));
        assert!(!refused.help.contains("atomic"), "{}", refused.help);
    }
}

#[test]
fn a_skewed_dependence_forbids_interchange() {
    let refused = refused(
        "kernel Skew(a: mut [i32; n, n + 1]); domain { [i, j]: 1 <= i < n and 0 <= j < n };
         a[i, j] = a[i - 1, j + 1] + 1;
         transforms { prioritize_loops(j, i); }",
    );
    assert_eq!(refused.at, "prioritize_loops(j,i)");
    let [i, j] = refused.conflict.element[..] else { panic!("`a` has two axes") };
    assert_eq!(refused.indices(), [[i, j], [i + 1, j - 1]]);
    assert!(refused.conflict.sizes[0].1 > i + 1);
}

#[test]
fn a_convolution_races_where_the_sums_of_indices_agree() {
    let refused = refused(
        "kernel Convolve(a: [i32; 8], b: [i32; 8]) -> (c: [i32; 15]);
         domain { [i, j]: 0 <= i, j < 8 };
         c[i + j] += a[i] * b[j];
         transforms { tag_inames(i: g.0, j: l.0); }",
    );
    assert_eq!(refused.at, "i:g.0");
    let [first, second] = refused.indices();
    assert!(first < second);
    assert_eq!([first[0] + first[1], second[0] + second[1]], [refused.conflict.element[0]; 2]);
}

#[test]
fn a_parallel_histogram_is_offered_atomic() {
    let refused = refused(
        "kernel Histogram(b: [i32; n]) -> (h: [i32; 16]); domain { [i]: 0 <= i < n };
         h[b[i]] += 1;
         transforms { tag_inames(i: g.0); }",
    );
    assert_eq!(refused.at, "i:g.0");
    assert!(refused.conflict.depends_on_data && refused.indices()[0] < refused.indices()[1]);
    assert!(refused.help.contains("`atomic`"), "{}", refused.help);
}

#[test]
fn a_reversal_across_groups_is_offered_gbarrier() {
    let refused = refused(
        "kernel Reverse(a: [i32; n]) -> (b: [i32; n], c: [i32; n]);
         domain { [i, j]: 0 <= i, j < n };
         b[i] = a[i];
         c[j] = b[n - 1 - j];
         transforms { tag_inames(i: g.0, j: g.0); }",
    );
    let (i, n) = (refused.conflict.element[0], refused.conflict.sizes[0].1);
    assert_eq!(refused.indices(), [[i], [n - 1 - i]]);
    assert_ne!(i, n - 1 - i);
    assert!(refused.at.ends_with(":g.0") && refused.help.contains("`gbarrier;`"));
}

#[test]
fn a_prefetch_cannot_outlive_a_write() {
    let refused = refused(
        "kernel Scan(a: mut [i32; 9]); domain { [i]: 1 <= i < 9 };
         a[i] = a[i - 1] + 1;
         transforms { add_prefetch(a, [i]); }",
    );
    assert_eq!(refused.at, "add_prefetch(a,[i])");
    let i = refused.conflict.element[0];
    assert_eq!((refused.indices(), refused.writes()), ([&[i][..], &[i + 1]], [true, false]));
}

#[test]
fn a_private_temporary_stays_with_its_work_item() {
    let refused = refused(
        "kernel Reverse(a: [i32; 8]) -> (out: [i32; 8]); domain { [i]: 0 <= i < 8 };
         let t[i] = a[i];
         out[i] = t[7 - i];
         transforms { tag_inames(i: l.0); set_temporary_address_space(t, private); }",
    );
    assert_eq!(refused.at, "set_temporary_address_space(t,private)");
    let i = refused.conflict.element[0];
    assert_eq!(refused.indices(), [[i], [7 - i]]);
}

#[test]
fn repeated_statements_hide_no_conflict() {
    let same = "a[i] = 2 * a[i];".repeat(5);
    let kernel = |body: String| {
        refused(&format!(
            "kernel Many(a: mut [i32; 9]) -> (b: [i32; 9]); domain {{ [i]: 1 <= i < 9 }};
             {body} transforms {{ tag_inames(i: g.0); }}"
        ))
    };
    let statements = |refused: Refused| refused.conflict.iterations.map(|each| each.statement);
    assert!(statements(kernel(format!("{same} b[i] = a[i - 1]; {same}"))).contains(&5));
    let [first, second] = statements(kernel("a[i] = 1; b[i] = a[i - 1];".repeat(5)));
    assert_ne!(first % 2, second % 2);
}
