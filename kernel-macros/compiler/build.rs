//! Names this build of the compiler, so that the disk cache never serves what another one made.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn absorb(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        return fs::read(path).map(|contents| contents.hash(hasher));
    }
    let entries = path.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| absorb(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    // A packaged compiler has no `kernel-ir` beside it, and its version fixes that crate's.
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    for folder in ["src", "../../kernel-runtime/ir/src"].map(Path::new) {
        if folder.is_dir() {
            println!("cargo::rerun-if-changed={}", folder.display());
            absorb(folder, &mut hasher)?;
        }
    }
    println!("cargo::rustc-env=KERNEL_COMPILER_BUILD={:016x}", hasher.finish());
    Ok(())
}
