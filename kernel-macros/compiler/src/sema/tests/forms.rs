//! The shapes of program that later passes rely on.

use super::{analyse, each_expr, program, programs};
use crate::script::DeviceKind;
use crate::syntax::{parse, parse_text};
use kernel_ir::{Aff, ArrayKind, ExprKind, LayoutStep, Program, Subscript};
use proc_macro2::{Delimiter, Group};

const LAPLACIAN: &str = "
    /// The 2D spectral-element Laplacian.
    pub kernel SemLap(u: [f32; K, 8, 8], G: [f32; 3, K, 8, 8], D: [f32; 8, 8], K: usize) -> (lap: [f32; K, 8, 8]);
    domain { [e, i, j, m, o]: 0 <= e < K and 0 <= i, j, m, o < 8 };
    assume K >= 1;
    ur(a, b) := sum(o, D[a, o] * u[e, o, b]);
    us(a, b) := sum(o, D[b, o] * u[e, a, o]);
    Gux(a, b) := G$x[0, e, a, b] * ur(a, b) + G$x[1, e, a, b] * us(a, b);
    Guy(a, b) := G$y[1, e, a, b] * ur(a, b) + G$y[2, e, a, b] * us(a, b);
    lap[e, i, j] = sum(m, D[m, i] * Gux(m, j)) + sum(m, D[m, j] * Guy(i, m));";

fn checked_subscripts(program: &Program) -> usize {
    let mut count = 0;
    each_expr(program, &mut |expr| {
        if let ExprKind::Load(access) = &expr.kind {
            count += access.checked().len();
        }
    });
    count
}

#[test]
fn rules_stay_recognisable_with_their_captures_as_parameters() {
    let (program, _) = program(LAPLACIAN);
    let (mut uses, mut binders) = (Vec::new(), Vec::new());
    each_expr(&program, &mut |expr| match &expr.kind {
        ExprKind::Rule(rule) => {
            let params: Vec<&str> =
                rule.params.iter().map(|param| program.vars.name(*param)).collect();
            assert_eq!((params, rule.declared), (vec!["a", "b", "e"], 2));
            let args: Vec<String> = rule.args.iter().map(|arg| arg.show(&program.vars)).collect();
            uses.push(format!("{}({})", rule.name, args.join(", ")));
        }
        ExprKind::Reduce(reduction) => binders.extend(reduction.domain.vars()),
        _ => {}
    });
    assert_eq!(
        uses,
        [
            "Gux(m, j, e)",
            "ur(a, b, e)",
            "us(a, b, e)",
            "Guy(i, m, e)",
            "ur(a, b, e)",
            "us(a, b, e)"
        ]
    );
    binders.sort();
    binders.dedup();
    assert_eq!(binders.len(), 4);
    let table: Vec<&str> = program.rules.iter().map(|rule| rule.name.as_str()).collect();
    assert_eq!(table, ["ur", "us", "Gux", "Guy"]);
    assert_eq!(checked_subscripts(&program), 0);
    assert_eq!(program.assumptions[0].1, "K >= 1");
}

#[test]
fn scripts_read_back_as_written() {
    let directives = [
        "split_iname(i, 128, outer_tag = g.0, inner_tag = l.0, slabs = (0, 1));",
        "tag_inames(e: g.0, m: unr, o: for, j: l.auto);",
        "add_prefetch(G$x[:, e, :, :], [i_inner, 0]);",
        "precompute(ur(m + 1, j), [m, j]);",
        "let p = find_padding_multiple(f, 0, 64);",
        "let q = (2 * p) + 1;",
        "auto;",
    ];
    let block = directives.join(" ");
    let (_, scripts) =
        program(&format!("{LAPLACIAN} transforms gpu {{ {block} }} transforms cpu < {block} >"));
    for (script, device) in scripts.iter().zip([DeviceKind::Gpu, DeviceKind::Cpu]) {
        assert_eq!(script.device, Some(device));
        assert_eq!(
            script.directives.iter().map(ToString::to_string).collect::<Vec<_>>(),
            directives
        );
    }
    assert_eq!(scripts.len(), 2);
}

#[test]
fn only_what_cannot_be_proved_is_checked() {
    for (value, expected) in [
        ("a[i / 2] + a[min(i + 1, n - 1)] + a[i - i % 4]", 0),
        ("if i > 0 && a[i - 1] > 0 { a[i - 1] } else { a[i] }", 0),
        ("if i == 0 || a[i - 1] > 0 { 0 } else { a[i - 1] }", 0),
        ("a[(i + 1) % n]", 0),
        ("a[(i * i) % n]", 1),
        ("a[a[i]]", 1),
        ("if a[i] > 0 { a[i + 1] } else { 0 }", 1),
    ] {
        let text = format!(
            "kernel K(a: [i32; n]) -> (x: [i32; n]); domain {{ [i]: 0 <= i < n }}; x[i] = {value};"
        );
        assert_eq!(checked_subscripts(&program(&text).0), expected, "{value}");
    }
}

#[test]
fn division_of_a_non_negative_index_is_plain() {
    let (program, _) =
        program("kernel K() -> (x: [i32; 4]); domain { [i]: 0 <= i < 8 }; x[i / 2] = 1;");
    let statement = &program.statements[0];
    let half = Aff::from(statement.domain.loops[0].var).div_floor(2);
    assert!(
        matches!(&statement.work.assignments[0].target.subscripts[0], Subscript::Proved(aff) if *aff == half)
    );
}

#[test]
fn a_simple_let_feeds_a_wider_statement_without_storage() {
    let text = |lets: &str| {
        format!(
            "kernel K(a: f32, y: mut [f32; n + 1]); domain {{ [i]: 0 <= i < n }}; {lets} y[i] *= alpha;"
        )
    };
    let (forwarded, _) = program(&text("let half = a / 2; let alpha = half * a;"));
    assert_eq!((forwarded.statements.len(), forwarded.arrays.len()), (1, 1));
    let (stored, _) = program(&text("let half = a / 2; let alpha = y[0] * a; y[i] += half;"));
    assert_eq!((stored.statements.len(), stored.arrays.len()), (3, 2));
    let given: super::Given = &[("a", &[4.0]), ("n", &[2.0]), ("y", &[1.0, 2.0, 3.0])];
    super::check(
        &text("let half = a / 2; let alpha = y[0] * a; y[i] += half;"),
        given,
        &[12.0, 16.0, 3.0],
    );
}

#[test]
fn signatures_give_layouts_and_instances() {
    let programs = programs(
        "kernel K<T in [f32, c64], N in [4, 8]>(#[layout(F)] a: [T; N, 2*n + 1], #[layout(any)] b: mut [T; n + m],
            #[layout(strides(m + 1, 1))] c: constant [T; n, m]) -> (s: T);",
    )
    .unwrap();
    let first = |program: &Program| {
        (program.arrays[0].ty.to_string(), program.arrays[0].shape[0].as_constant().unwrap())
    };
    let instances: Vec<_> = programs.iter().map(|(program, _)| first(program)).collect();
    assert_eq!(
        instances,
        [("f32", 4), ("f32", 8), ("c64", 4), ("c64", 8)].map(|(ty, n)| (ty.to_owned(), n))
    );
    let program = &programs[0].0;
    let strides = LayoutStep::Strides(vec![Aff::from(program.sizes[1]) + 1, Aff::from(1)]);
    let layouts: Vec<_> = program.arrays.iter().flat_map(|array| array.layout.clone()).collect();
    assert_eq!(layouts, [LayoutStep::Order(vec![1, 0]), LayoutStep::AnyStrides, strides]);
    let kinds: Vec<_> = program.arrays.iter().map(|array| array.kind).collect();
    assert_eq!(
        kinds,
        [ArrayKind::Input, ArrayKind::InPlace, ArrayKind::Constant, ArrayKind::Output]
    );
}

#[test]
fn a_macro_fragment_is_one_operand() {
    let sum = Group::new(Delimiter::None, quote::quote!(1 + 2));
    let parsed =
        parse(quote::quote!(const N = #sum * #sum; kernel K(); transforms { f(#sum * 2); }));
    assert_eq!(analyse(&parsed.kernels[0], &[]).program.unwrap().constants, [("N".to_owned(), 9)]);
    assert_eq!(parsed.kernels[0].scripts[0].directives[0].to_string(), "f((1 + 2) * 2);");
}

#[test]
fn the_languages_words_are_free_as_names() {
    super::check(
        "kernel K(sum: [i32; 2], r#fn: i32) -> (domain: [i32; 2], assume: i32, atomic: i32, gbarrier: i32);
         domain { [kernel]: 0 <= kernel < 2 };
         domain[kernel] = r#fn; assume -= sum(kernel, sum[kernel]); atomic = 1; gbarrier = 2;",
        &[("sum", &[1.0, 2.0]), ("fn", &[5.0])],
        &[5.0, 5.0, -3.0, 1.0, 2.0],
    );
}

#[test]
fn a_shared_accumulator_draws_a_warning() {
    let warnings = |body: &str| {
        let text = format!(
            "kernel K(a: [f32; 2, 2]) -> (out: [f32; 2], s: f32); domain {{ [i, k]: 0 <= i, k < 2 }}; {body}"
        );
        analyse(&parse_text(&text).kernels[0], &[]).diagnostics
    };
    let shared = warnings("let acc = 0.0; acc += a[i, k]; out[i] = acc;");
    assert!(shared.len() == 1 && shared[0].help.as_ref().unwrap().contains("`for i { … }`"));
    assert_eq!(warnings("for i { let acc = 0.0; acc += a[i, k]; out[i] = acc; }"), []);
    assert_eq!(warnings("let acc = 0.0; acc += a[i, k]; s = acc;"), []);
}

#[test]
fn a_parameter_named_like_a_bound_draws_a_warning() {
    let warnings = |statement: &str| {
        let text = format!(
            "kernel K(a: [f32; 4]) -> (x: [f32; 4]); domain {{ [i, j]: 0 <= j <= i < 4 }}; f(i) := sum(j, a[j]); {statement}"
        );
        analyse(&parse_text(&text).kernels[0], &[]).diagnostics.len()
    };
    assert_eq!(
        ["x[i] = f(i);", "x[0] = sum(i, f(i));", "x[i] = f(3 - i);"].map(warnings),
        [0, 0, 1]
    );
}

#[test]
fn hundreds_of_statements_are_quick() {
    let count = 2000;
    let arrays: String =
        (0..count).map(|n| format!("a{n}: [f32; 2, 2], b{n}: mut [f32; 2, 2],")).collect();
    let domains: String =
        (0..count).map(|n| format!("domain {{ [i{n}, j{n}]: 0 <= i{n}, j{n} < 2 }};")).collect();
    let copies: String =
        (0..count).map(|n| format!("b{n}[i{n}, j{n}] = a{n}[i{n}, j{n}];")).collect();
    let start = std::time::Instant::now();
    assert_eq!(
        program(&format!("kernel K({arrays}); {domains} {copies}")).0.statements.len(),
        count
    );
    assert!(start.elapsed().as_secs() < 20, "{:?}", start.elapsed());
}

#[test]
fn our_lints_are_taken_out_of_allow() {
    use crate::diagnostics::Lint;
    for (written, ours, rusts) in [
        ("sequential_loop", &[Lint::SequentialLoop][..], ""),
        ("truncated_division, reason = \"x\"", &[Lint::TruncatedDivision], ""),
        (
            "unused, sequential_loop, clippy::all,",
            &[Lint::SequentialLoop],
            "#[allow(unused,clippy::all)]",
        ),
        ("unused, other::sequential_loop", &[], "#[allow(unused,other::sequential_loop)]"),
    ] {
        let parsed = crate::syntax::parse_text(&format!("#[allow({written})] kernel K();"));
        let kernel = &parsed.kernels[0];
        let left = kernel.attributes.iter().map(|each| parsed.spans.tokens(each.span).to_string());
        assert_eq!(
            (&kernel.allowed[..], &*left.collect::<String>().replace(' ', "")),
            (ours, rusts)
        );
    }
}

#[test]
fn attributes_and_visibility_are_rusts() {
    let heading = "/// Text.
        #[doc = concat!(\"a\", \"b\")] #[cfg(any(unix, windows))] #[ispc::tool] #[unsafe(odd)] #[ispc]";
    for visibility in ["pub", "pub(crate)", "pub(self)", "pub(in crate::a::r#try)"] {
        let parsed = crate::syntax::parse_text(&format!("{heading} {visibility} kernel K();"));
        let kernel = &parsed.kernels[0];
        let names: Vec<&str> = kernel.attributes.iter().map(|each| each.name.as_str()).collect();
        assert_eq!(names, ["doc", "doc", "cfg", "", ""]);
        assert!(parsed.errors.is_empty() && kernel.ispc.is_some() && kernel.visibility.is_some());
    }
    let errors = super::errors("pub(a) kernel K();");
    assert!(errors.len() == 1 && errors[0].message.contains("not a visibility"), "{errors:?}");
}
