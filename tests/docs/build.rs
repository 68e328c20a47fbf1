//! Makes each page the documentation of a module, so that a new page is tested unasked.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut pages = vec![root.join("README.md")];
    // The packaged crate has no pages beside it.
    for entry in fs::read_dir(root.join("docs")).into_iter().flatten() {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));

    let module = |page: &PathBuf| {
        let name = page.file_stem().unwrap().to_string_lossy().to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("#[doc = include_str!({page:?})] mod page_{name} {{}}\n")
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::write(out.join("pages.rs"), pages.iter().map(module).collect::<String>())?;
    println!("cargo::rerun-if-changed=../../docs");
    // Other tests cover the other devices, whose builds are much slower.
    println!("cargo::rustc-env=KERNEL_DEVICE=host");
    println!("cargo::rustc-env=KERNEL_TUNE_SECONDS=1");
    Ok(())
}
