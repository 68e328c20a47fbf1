//! Loads a shared library from its bytes.
//!
//! Linux needs no file for that. A folder may be full or forbid running code, and on a network one
//! a loaded file that is removed lingers under another name.

use crate::cache::Cache;
use crate::error::Result;
use crate::{Error, ErrorKind};
use libloading::Library;
use std::path::Path;

pub(super) fn failed(error: impl std::error::Error) -> Error {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    Error::new(ErrorKind::Build, format!("the built library did not load: {error}{cause}"))
}

/// The bytes were compiled from a kernel's source.
pub(super) fn load(bytes: &[u8]) -> Result<Library> {
    let through_file = |folder: std::io::Result<tempfile::TempDir>| {
        let folder = folder.map_err(failed)?;
        let path = folder.path().join(libloading::library_filename("kernel"));
        std::fs::write(&path, bytes).map_err(failed)?;
        open(&path)
    };
    let cache = Cache::of_user();
    let mut attempts = from_memory(bytes).into_iter().chain(cache.workspaces().map(through_file));
    let first = attempts.next().expect("there is always a workspace to try");
    first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
}

fn open(path: &Path) -> Result<Library> {
    // SAFETY: only this user can have written the file, and a kernel has no initialisers.
    unsafe { Library::new(path) }.map_err(failed)
}

/// `None` if the system has no files in memory.
#[cfg(target_os = "linux")]
fn from_memory(bytes: &[u8]) -> Option<Result<Library>> {
    use rustix::fs::{MemfdFlags, memfd_create};
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    let mut file = std::fs::File::from(memfd_create("kernel", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(bytes).ok()?;
    // A debugger would take `self` for itself.
    let folder = std::fs::canonicalize("/proc/self/fd").ok()?;
    // The loader takes a path that it has seen for the same library, and descriptors are used
    // again. So each path spells a serial number in steps that lead nowhere.
    static LOADED: AtomicU64 = AtomicU64::new(0);
    let serial =
        format!("{:b}", LOADED.fetch_add(1, Relaxed)).replace('0', "./").replace('1', ".//");
    Some(open(format!("{}/{serial}{}", folder.display(), file.as_raw_fd()).as_ref()))
}

#[cfg(not(target_os = "linux"))]
fn from_memory(_: &[u8]) -> Option<Result<Library>> {
    None
}
