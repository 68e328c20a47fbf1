//! What holds of any automatic schedule, whichever the scheduler chooses.

use kernel_examples as operators;
use kernel_ir::spec::{Serves, Variant};
use std::collections::{BTreeMap, BTreeSet};
use test_support::{Case, is_simulated};

fn variants(case: &Case, serves: Serves) -> Vec<&Variant> {
    case.spec().variants.iter().filter(|variant| variant.serves == serves).collect()
}

fn scripts(case: &Case) -> Vec<&str> {
    case.spec().variants.iter().map(|variant| variant.script.as_str()).collect()
}

/// Replaces each run of letters and digits. Derived names such as `k_outer` are several runs.
fn map_words(text: &str, mut map: impl FnMut(&str) -> String) -> String {
    let characters = Vec::from_iter(text.chars());
    let runs = characters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric());
    runs.map(|run| map(&String::from_iter(run))).collect()
}

/// Gives every name a new one, in the opposite alphabetical order, and expects the same scripts.
fn assert_names_do_not_matter(text: &str, case: &Case) {
    const LANGUAGE: &str = "pub kernel domain assume const and in let for if else as mut doc sum \
        usize f32 f64 i32";
    let mut names = BTreeSet::new();
    map_words(text, |word| {
        if word.starts_with(char::is_alphabetic) && !LANGUAGE.split(' ').any(|own| own == word) {
            names.insert(word.to_owned());
        }
        String::new()
    });
    let new = (100..).map(|number| format!("name{number}"));
    let forward: BTreeMap<String, String> = names.into_iter().rev().zip(new).collect();
    let backward = forward.iter().map(|(old, new)| (new.clone(), old.clone())).collect();
    let rename = |text: &str, names: &BTreeMap<String, String>| {
        map_words(text, |word| names.get(word).map_or(word, String::as_str).to_owned())
    };
    let renamed = Case::new(&rename(text, &forward));
    let restored = scripts(&renamed).into_iter().map(|script| rename(script, &backward));
    assert_eq!(Vec::from_iter(restored), scripts(case));
}

fn assert_pasted_scripts_give_the_same_code(text: &str, case: &Case) {
    let (gpu, cpu) = (variants(case, Serves::Gpu), variants(case, Serves::Cpu));
    for candidate in 0..gpu.len().max(cpu.len()) {
        let chosen = [gpu[candidate % gpu.len()], cpu[candidate % cpu.len()]];
        let [gpu, cpu] = chosen.map(|variant| &variant.script);
        let pasted =
            Case::new(&format!("{text} transforms gpu {{ {gpu} }} transforms cpu {{ {cpu} }}"));
        let sources = pasted.spec().variants.iter().map(|variant| &variant.sources);
        assert!(sources.eq(chosen.map(|variant| &variant.sources)), "from:\n{gpu}\n{cpu}");
        assert!(pasted.warnings.iter().all(|warning| !warning.message.contains("no effect")));
    }
}

/// What a kind of operator needs in order to be fast, on a GPU and on a CPU.
#[derive(Clone, Copy)]
enum Structure {
    /// Contractions are computed once, and shared through local memory.
    Staged,
    /// Each group keeps a tile of its operands in local memory.
    Tiled,
    /// Groups make partial sums, which a second launch adds.
    SplitSum,
    /// The work items of a group share each sum.
    SharedSum,
    /// Each point is independent, so nothing is held.
    Streamed,
    InOrder,
}

fn assert_structure(case: &Case, structure: Structure) {
    let [gpu, cpu] = [Serves::Gpu, Serves::Cpu].map(|serves| variants(case, serves)[0]);
    let (first, launches) = (&gpu.launches.entries[0], gpu.launches.entries.len());
    let is_spread = |variant: &Variant| {
        variant.launches.entries[0].groups.iter().any(|count| count.as_constant().is_none())
    };
    let is_parallel = is_spread(gpu) && is_spread(cpu) && first.items.as_constant() >= Some(32);
    let both = |word: &str| gpu.script.contains(word) && cpu.script.contains(word);
    let holds = first.local_bytes > 0;
    assert!(match structure {
        Structure::Staged => is_parallel && launches == 1 && holds && both("precompute"),
        Structure::Tiled =>
            is_parallel && launches == 1 && holds && gpu.script.contains("add_prefetch"),
        Structure::SplitSum => is_parallel && launches == 2 && cpu.script.contains("vec"),
        Structure::SharedSum => is_parallel && launches == 1 && holds && cpu.script.contains("vec"),
        Structure::Streamed => is_parallel && launches == 1 && !holds,
        Structure::InOrder => gpu.script.is_empty() && first.items.as_constant() == Some(1),
    });
}

/// Runs every automatic candidate with all sizes set to `size`, or to `small` on a simulator.
fn check(text: &str, structure: Structure, [small, size]: [usize; 2]) {
    let mut case = Case::new(text).on_own_targets();
    println!("{}", case.report);
    assert_structure(&case, structure);
    if !is_simulated() {
        assert_pasted_scripts_give_the_same_code(text, &case);
        assert_names_do_not_matter(text, &case);
    }
    let program = case.spec().program.clone();
    for var in &program.sizes {
        case = case.size(program.vars.name(*var), if is_simulated() { small } else { size });
    }
    let scalars = program.scalars.iter();
    scalars.fold(case, |case, scalar| case.scalar(&scalar.name, 1.5_f32)).check_random();
}

/// Narrows the instance lists of a signature to one member each.
pub fn instance(text: &str, choices: &str) -> String {
    let (before, lists) = text.split_once('<').expect("the signature has lists");
    format!("{before}<{choices}>{}", lists.split_once('>').expect("the lists end").1)
}

macro_rules! each_operator {
    ($($name:ident $structure:ident $sizes:expr;)*) => {$(
        #[test]
        fn $name() {
            check(operators::$name::TEXT.mathematics, Structure::$structure, $sizes);
        }
    )*};
}

each_operator! {
    advect Tiled [1, 3];
    advect_dealias Staged [1, 2];
    column_sum SplitSum [9, 300];
    dg_volume Tiled [3, 70];
    dot SplitSum [300, 70_001];
    gather Streamed [300, 5001];
    gemm Tiled [5, 67];
    interp_diff Staged [1, 3];
    matvec Tiled [3, 131];
    row_sum SharedSum [9, 300];
    semlap2d Staged [3, 37];
    stencil Streamed [5, 19];
    transpose Tiled [9, 131];
    triad Streamed [300, 20_001];
}

#[test]
fn semlap3d() {
    check(
        &instance(operators::semlap3d::TEXT.mathematics, "T in [f32]"),
        Structure::Staged,
        [1, 3],
    );
}

fn laplacian(choices: &str, sizes: [usize; 2]) {
    check(&instance(operators::laplacian::TEXT.mathematics, choices), Structure::Staged, sizes);
}

#[test]
fn laplacian_of_low_odd_order() {
    laplacian("T in [f32], N in [5]", [2, 11]);
}

#[test]
fn laplacian_of_high_order_in_double_precision() {
    laplacian("T in [f64], N in [12]", [1, 2]);
}

mod native {
    use super::*;

    #[test]
    fn the_choice_is_the_same_each_time() {
        let [first, second] = [(); 2].map(|()| Case::new(operators::semlap2d::TEXT.mathematics));
        assert_eq!(first.spec().to_bytes(), second.spec().to_bytes());
    }

    #[test]
    fn launches_inside_and_outside_a_loop_on_the_host_have_their_own_groups() {
        let case = Case::new(
            "kernel Steps(a: mut [i32; n, n], b: mut [i32; n, n]) -> (c: [i32; n, 16, 16]);
            domain { [t, i, j, p, q]: 0 <= t < 3 and 0 <= i, j < n and 0 <= p, q < 16 };
            for t { b[i, j] = a[j, i] + t; a[i, j] = b[n - 1 - i, j]; }
            c[i, p, q] = a[i, 0] + p * q;",
        );
        let entries = &variants(&case, Serves::Gpu)[0].launches.entries;
        let grids = Vec::from_iter(entries.iter().map(|entry| entry.groups.len()));
        assert_eq!(grids, [2, 2, 1]);
        case.size("n", 9).check_random();
    }

    #[test]
    fn the_names_of_loops_that_it_makes_may_be_taken() {
        let text = "kernel Add(a: [f32; n, n]) -> (out: [f32; n, n]);
            domain { [i, j]: 0 <= i, j < n }; out[i, j] = a[i, j] + 1.0;";
        let grids = |text: &str| {
            let case = Case::new(text);
            let entries = case.spec().variants.iter().flat_map(|each| &each.launches.entries);
            Vec::from_iter(entries.map(|entry| (entry.groups.clone(), entry.items.clone())))
        };
        for (plain, taken) in [("i", "j_outer"), ("i", "j_inner"), ("j", "i_inner")] {
            let renamed = map_words(text, |word| if word == plain { taken } else { word }.into());
            assert_eq!(grids(&renamed), grids(text), "{renamed}");
        }
    }
}

const SCALE: &str = "kernel Scale(a: [i32; n, n]) -> (out: [i32; n, n]);
    domain { [i, j]: 0 <= i, j < n }; out[i, j] = 2 * a[i, j];";

#[test]
fn auto_finishes_a_block_and_keeps_its_choices() {
    let begun = "split_iname(j, 24, outer_tag = g.0, inner_tag = l.0);";
    let case = Case::new(&format!("{SCALE} transforms {{ {begun} auto; }}"));
    let gpu = variants(&case, Serves::Gpu)[0];
    assert!(gpu.script.starts_with(begun) && !gpu.script.contains("auto;"), "{}", gpu.script);
    let entry = &gpu.launches.entries[0];
    assert_eq!((entry.items.as_constant(), entry.groups.len()), (Some(24), 2));
    assert_pasted_scripts_give_the_same_code(SCALE, &case);
    case.size("n", 30).check_random();
}

#[test]
fn auto_alone_is_the_same_as_no_block() {
    let with_block = Case::new(&format!("{SCALE} transforms {{ auto; }}"));
    assert_eq!(scripts(&with_block), scripts(&Case::new(SCALE)));
}

#[test]
fn auto_finishes_each_candidate_of_a_block() {
    let block = "transforms gpu { split_iname(j, [8, 16], inner_tag = l.0); auto; }";
    let case = Case::new(&format!("{SCALE} {block}"));
    let entries = variants(&case, Serves::Gpu).into_iter().map(|each| &each.launches.entries[0]);
    let grids = entries.map(|entry| (entry.items.as_constant(), entry.groups.is_empty()));
    assert_eq!(Vec::from_iter(grids), [(Some(8), false), (Some(16), false)]);
}

#[test]
fn a_kernel_with_nothing_parallel_runs_in_order() {
    let text = "kernel Running(a: mut [i32; n]); domain { [i]: 1 <= i < n }; a[i] += 3 * a[i - 1];";
    check(text, Structure::InOrder, [20, 20]);
}
