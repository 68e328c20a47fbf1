//! Holds the invariants of `docs/architecture.md` about which part of the source may use which.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const COMPILER: &str = "kernel-macros/compiler/src";

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each file under `directory`, by its path from there, without its comments and unit tests.
fn sources(directory: &str) -> Vec<(String, String)> {
    let root = PathBuf::from(directory);
    let rust = files(&root).into_iter().filter(|path| path.extension().is_some_and(|e| e == "rs"));
    let named = rust.map(|path| {
        let text = std::fs::read_to_string(&path).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        (name, code.collect::<Vec<_>>().join("\n"))
    });
    let found: Vec<_> = named.filter(|(name, _)| !name.contains("tests")).collect();
    assert!(!found.is_empty(), "nothing is in {directory}");
    found
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts at `root`, and every name in a `root{…}`.
fn imports<'c>(code: &'c str, root: &'c str) -> impl Iterator<Item = &'c str> {
    code.split(root).skip(1).flat_map(|rest| match rest.starts_with('{') {
        true => words(rest.split(';').next().unwrap_or_default()).collect(),
        false => Vec::from_iter(words(rest).next()),
    })
}

fn stem(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap_or_default()
}

/// A part that is not listed may import nothing.
#[test]
fn each_part_imports_only_what_it_may() {
    const ANYONE: &str = "diagnostics limits tuning_file";
    let allowed = [
        ("syntax", "script"),
        ("algebra", "analysis solver"),
        ("compose", "analysis solver prefixes"),
        ("sema", "syntax script algebra analysis solver compose"),
        ("plan", "analysis solver tree"),
        ("prefixes", "analysis solver"),
        ("transform", "script analysis prefixes plan tree"),
        ("auto", "script analysis plan transform tree"),
        ("schedule", "analysis solver plan transform tree"),
        ("cost", "analysis code transform tree"),
        ("verify", "analysis solver tree"),
        ("lower", "analysis solver tree verify code target"),
        ("hints", "code"),
        ("target", "code"),
        ("report", "tree"),
        (
            "driver",
            "script prefixes solver compose plan transform auto schedule cost tree verify lower hints code workers",
        ),
        ("pipeline", "syntax script sema transform driver target report workers"),
        ("jit", "syntax script sema driver pipeline workers"),
        ("c_library", "target"),
        ("host", "syntax sema pipeline c_library workers"),
    ];
    let all = sources(COMPILER);
    let parts: BTreeSet<&str> = all.iter().map(|(file, _)| stem(file)).collect();
    for (file, code) in &all {
        let own = stem(file);
        let listed = allowed.iter().find(|(part, _)| *part == own).map_or("", |entry| entry.1);
        let may = |name: &str| name == own || words(listed).chain(words(ANYONE)).any(|w| w == name);
        let bad = imports(code, "crate::").find(|name| parts.contains(name) && !may(name));
        assert_eq!(bad, None, "{file} imports it");
    }
}

#[test]
fn the_files_of_a_part_import_each_other_in_no_circle() {
    for part in ["plan", "transform", "auto", "schedule", "driver", "lower", "hints"] {
        let mut left: Vec<_> = sources(&format!("{COMPILER}/{part}"));
        left.retain(|(file, _)| file != "mod.rs");
        loop {
            let names: BTreeSet<String> = left.iter().map(|(file, _)| stem(file).into()).collect();
            let count = left.len();
            left.retain(|(file, code)| {
                imports(code, "super::").any(|name| name != stem(file) && names.contains(name))
            });
            if left.len() == count {
                break;
            }
        }
        let stuck = Vec::from_iter(left.iter().map(|(file, _)| file));
        assert!(stuck.is_empty(), "in {part}, a circle runs through some of {stuck:?}");
    }
}

#[test]
fn the_top_level_has_only_its_six_folders() {
    let entries = Path::new(".").read_dir().unwrap().map(|entry| entry.unwrap());
    let folders = entries.filter(|entry| entry.path().is_dir());
    let names = folders.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let ignored = std::fs::read_to_string(".gitignore").unwrap();
    let is_ignored = |name: &str| ignored.lines().any(|line| line.trim_matches('/') == name);
    let shown: BTreeSet<_> =
        names.filter(|name| !name.starts_with('.') && !is_ignored(name)).collect();
    assert_eq!(
        Vec::from_iter(shown),
        ["bench", "docs", "examples", "kernel-macros", "kernel-runtime", "tests"]
    );
}

/// Whatever follows `settle_layouts` has the program by shared reference alone.
#[test]
fn only_the_front_end_and_the_layouts_change_the_program() {
    for (file, code) in sources(COMPILER) {
        let may =
            ["sema", "algebra", "compose"].contains(&stem(&file)) || file == "transform/layout.rs";
        assert!(may || !code.contains("&mut Program"), "{file} can change it");
    }
}

#[test]
fn each_library_stays_in_its_stage() {
    let rules: [(&str, &[&str]); 7] = [
        ("proc_macro2::", &["syntax/", "host/"]),
        ("syn::", &["syntax/"]),
        ("quote!", &["host/"]),
        ("num_bigint::", &["solver/integer/number"]),
        ("fs::", &["syntax/includes", "syntax/surroundings"]),
        // `host/data` spells the public constants that `sema` has evaluated.
        ("kernel_ir::reference", &["sema/", "host/data"]),
        ("Verified(", &["verify/"]),
    ];
    for (file, code) in sources(COMPILER) {
        for (name, places) in rules {
            let allowed = places.iter().any(|place| file.starts_with(place));
            assert!(allowed || !code.contains(name), "{file} uses `{name}`");
        }
    }
}

#[test]
fn unsafe_code_is_only_in_the_back_ends() {
    for directory in ["kernel-runtime/ir", "kernel-macros", "kernel-macros/compiler"] {
        let root = sources(&format!("{directory}/src")).into_iter().find(|file| file.0 == "lib.rs");
        assert!(root.unwrap().1.contains("#![forbid(unsafe_code)]"), "{directory} allows it");
    }
    for (file, code) in sources("kernel-runtime/src") {
        assert!(file.starts_with("backend/") || !code.contains("unsafe {"), "{file} has some");
    }
}
