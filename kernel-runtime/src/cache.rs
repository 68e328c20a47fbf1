//! The disk cache of built code and tuning records.
//!
//! It never fails: an entry that is damaged, foreign or missing is a miss, and one that cannot be
//! written is forgotten. An entry appears by a rename, so concurrent processes see all or nothing.

use sha2::{Digest, Sha256};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};

/// Starts every entry, and holds the version of their format.
const HEADER: &[u8] = b"kernel-runtime cache 1\n";

/// Starts the name of each folder that is built in.
const WORKSPACE: &str = "kernel-runtime-build-";

/// What a killed process left is removed at this age.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// An entry's file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(String);

impl Key {
    pub fn new(kind: &str, parts: &[impl AsRef<[u8]>]) -> Key {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.as_ref().len() as u64).to_le_bytes());
            hash.update(part);
        }
        Key(format!("{kind}-{}", hex::encode(hash.finalize())))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Binds the contents to this key, so that a renamed entry is a miss too.
    fn seal(&self, contents: &[u8]) -> Vec<u8> {
        [HEADER, &Sha256::new().chain_update(&self.0).chain_update(contents).finalize()].concat()
    }
}

/// With no folder, nothing is kept.
pub(crate) struct Cache(Option<PathBuf>);

impl Cache {
    pub fn of_user() -> Cache {
        let chosen = std::env::var_os("KERNEL_CACHE_DIR").filter(|path| !path.is_empty());
        let parent = chosen.map(PathBuf::from).or_else(dirs::cache_dir);
        Cache(parent.and_then(|parent| private_folder(parent.join("kernel-runtime"))))
    }

    pub fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let mut file = File::open(self.0.as_ref()?.join(&key.0)).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut seal = vec![0; HEADER.len() + Sha256::output_size()];
        let mut contents = Vec::new();
        file.read_exact(&mut seal).and_then(|()| file.read_to_end(&mut contents)).ok()?;
        (seal == key.seal(&contents)).then_some(contents)
    }

    pub fn store(&self, key: &Key, contents: &[u8]) {
        let Some(folder) = &self.0 else { return };
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(&key.seal(contents))?;
            file.write_all(contents)?;
            file.persist(folder.join(&key.0))?;
            Ok(())
        };
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| {
            remove_abandoned(folder, &[".tmp", WORKSPACE]);
            remove_abandoned(&std::env::temp_dir(), &[WORKSPACE]);
        });
        write().ok();
    }

    /// Private folders to build in, made as they are asked for. The system's comes first, since
    /// the cache is often on a network.
    pub fn workspaces(&self) -> impl Iterator<Item = io::Result<TempDir>> {
        [std::env::temp_dir()].into_iter().chain(self.0.clone()).map(|parent| {
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            builder.prefix(WORKSPACE).tempdir_in(parent)
        })
    }
}

fn remove_abandoned(folder: &Path, prefixes: &[&str]) {
    let is_old = |metadata: &Metadata| {
        metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED))
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
            && entry.metadata().is_ok_and(|metadata| is_private(&metadata) && is_old(&metadata))
        {
            let path = entry.path();
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    }
}

fn private_folder(path: PathBuf) -> Option<PathBuf> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&path).ok()?;
    fs::metadata(&path).ok().filter(is_private)?;
    std::path::absolute(path).ok()
}

/// Whether only this user can have written it. Code is loaded from here.
#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// The user's cache folder has its own access list.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}
