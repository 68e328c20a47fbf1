//! Turns C or ISPC source into a loaded library, through the disk cache.

use super::compiler::Compiler;
use super::{loader, system};
use crate::cache::{Cache, Key};
use crate::error::Result;
use crate::{Error, ErrorKind};
use kernel_ir::spec::Target;
use libloading::Library;
use std::{fs, io};

/// A folder that cannot take this much more is what made a compiler fail.
const ROOM_BYTES: usize = 4 << 20;

/// An entry holds a line that stands for the compiler's version, then the library. Its key leaves
/// the version out, so that a machine with no compiler can find it.
pub(super) fn library(target: Target, source: &str, macros: &[String]) -> Result<Library> {
    let (compiler, cache) = (Compiler::new(target, macros), Cache::of_user());
    let version = compiler.version();
    let system = system::identity().map_or_else(|| version.clone(), |known| Ok(known.into()))?;
    let key = Key::new("library", &[source, &compiler.command(), &system]);
    let stamp = version.map(|version| format!("{}\n", Key::new("compiler", &[version]).name()));

    let entry = cache.load(&key).unwrap_or_default();
    let kept = entry.iter().position(|byte| *byte == b'\n').map(|end| entry.split_at(end + 1));
    let load_kept = || loader::load(kept?.1).ok();
    let is_current =
        kept.zip(stamp.as_ref().ok()).is_some_and(|(kept, ours)| kept.0 == ours.as_bytes());
    if is_current && let Some(library) = load_kept() {
        return Ok(library);
    }
    let built = stamp.and_then(|stamp| {
        let bytes = build(&compiler, source, &cache)?;
        cache.store(&key, &[stamp.as_bytes(), &bytes].concat());
        loader::load(&bytes)
    });
    // A cluster's nodes may lack the compiler or its headers. What another version built is as right.
    built.or_else(|error| load_kept().ok_or(error))
}

/// Builds in the first folder that has room.
fn build(compiler: &Compiler, source: &str, cache: &Cache) -> Result<Vec<u8>> {
    let build_in = |folder: tempfile::TempDir| -> io::Result<Result<Vec<u8>>> {
        let text = folder.path().join(compiler.file_name());
        let library = folder.path().join(libloading::library_filename("kernel"));
        fs::write(&text, source)?;
        match compiler.compile(folder.path(), &text, &library) {
            Ok(()) => fs::read(library).map(Ok),
            Err(error) => {
                fs::write(folder.path().join("room"), vec![1; ROOM_BYTES]).map(|()| Err(error))
            }
        }
    };
    let mut causes = Vec::new();
    for folder in cache.workspaces() {
        match folder.and_then(build_in) {
            Ok(built) => return built,
            Err(error) => causes.push(error.to_string()),
        }
    }
    let causes = causes.join("; ");
    let message = format!("there is no folder to build in ({causes}): set TMPDIR to one with room");
    Err(Error::new(ErrorKind::Build, message))
}
