//! Holds the rules about which part of the source may use which.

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

/// The first name of each path that starts at `crate::`, and every name in a `crate::{…}`.
fn imports(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| match rest.starts_with('{') {
        true => words(rest.split(';').next().unwrap_or_default()).collect(),
        false => Vec::from_iter(words(rest).next()),
    })
}

#[test]
fn each_stage_imports_only_what_it_may() {
    const SCHEDULING: &[&str] = &["plan", "transform", "schedule", "auto"];
    let rules: [(&str, &[&str]); 7] = [
        ("verify", &["script", "lower", "syntax"]),
        ("analysis", &["verify", "lower"]),
        ("solver", &["tree", "verify", "lower"]),
        ("lower", &["script", "syntax", "sema"]),
        ("target", &["tree", "solver", "verify", "lower", "syntax", "sema"]),
        ("sema", &["tree", "verify", "lower"]),
        ("syntax", &["tree", "solver", "sema"]),
    ];
    for (stage, forbidden) in rules {
        for (file, code) in sources(&format!("{COMPILER}/{stage}")) {
            let bad =
                imports(&code).find(|name| forbidden.contains(name) || SCHEDULING.contains(name));
            assert_eq!(bad, None, "{stage}/{file} imports it");
        }
    }
}

#[test]
fn each_library_stays_in_its_stage() {
    let rules: [(&str, &[&str]); 7] = [
        ("proc_macro2::", &["syntax/", "host/"]),
        ("syn::", &["syntax/"]),
        ("quote!", &["host/"]),
        ("num_bigint::", &["solver/integer/number"]),
        ("fs::", &["syntax/includes"]),
        ("kernel_ir::reference", &["sema/"]),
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
