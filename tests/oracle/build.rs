//! Finds the system's isl, which only the tests use.

use std::env;
use std::path::{Path, PathBuf};

/// The library that gcc itself loads, so it is there without a development package.
const VERSIONED: &str = "libisl.so.23";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=ISL_LIB_DIR");
    if let Some(directory) = env::var_os("ISL_LIB_DIR") {
        link(Path::new(&directory));
    } else if let Some(directory) = system_directories().find(|d| d.join(VERSIONED).exists()) {
        link(&directory);
    } else if pkg_config::probe_library("isl").is_err() {
        println!(
            "cargo::error=these tests need the isl library. Install it with {}, or set \
             ISL_LIB_DIR to the directory that holds it",
            install_line()
        );
    }
}

fn link(directory: &Path) {
    println!("cargo::rustc-link-search=native={}", directory.display());
    if directory.join(VERSIONED).exists() {
        println!("cargo::rustc-link-lib=dylib:+verbatim={VERSIONED}");
    } else {
        println!("cargo::rustc-link-lib=isl");
    }
}

fn system_directories() -> impl Iterator<Item = PathBuf> {
    let architecture = env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{architecture}-linux-gnu");
    [multiarch.into(), "/usr/lib64".into(), "/usr/lib".into()].into_iter()
}

fn install_line() -> &'static str {
    match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => "`brew install isl pkgconf`",
        Ok("windows") => "`pacman -S mingw-w64-ucrt-x86_64-isl` in MSYS2",
        _ => "`apt install libisl23`, `dnf install isl-devel` or `pacman -S libisl`",
    }
}
