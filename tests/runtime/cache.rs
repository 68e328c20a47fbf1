//! Each launch here is in a new process, with a C compiler that counts its builds.

use crate::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const COMPILER: &str = r#"
case "$*" in *-shared*)
    echo >> "$(dirname "$0")/builds"
    [ "$TEST_ROLE" = killed ] && kill -9 $PPID && exit 1
esac
exec cc "$@"
"#;

struct Bench(tempfile::TempDir);

impl Bench {
    /// In a child, launches the kernel and gives `None`.
    fn new() -> Option<Bench> {
        if role().is_some() {
            assert_works(&Queue::host().unwrap()).unwrap();
            return None;
        }
        let bench = Bench(tempfile::tempdir().unwrap());
        fs::write(bench.path("cc.sh"), COMPILER).unwrap();
        fs::write(bench.path("builds"), "").unwrap();
        Some(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, role: &str, options: &str) -> Command {
        let (cache, cc) =
            (self.path("cache"), format!("sh {} {options}", self.path("cc.sh").display()));
        child(role, &[("KERNEL_CACHE_DIR", cache.as_ref()), ("CC", cc.as_ref())])
    }

    /// How many builds a launch with this compiler takes.
    fn builds_with(&self, options: &str) -> usize {
        let count = || fs::read(self.path("builds")).unwrap().len();
        let before = count();
        assert_passed(self.command("launch", options).output().unwrap());
        count() - before
    }

    fn builds(&self) -> usize {
        self.builds_with("")
    }

    fn folder(&self) -> PathBuf {
        self.path("cache/kernel-runtime")
    }

    fn entry(&self) -> PathBuf {
        let mut files =
            Vec::from_iter(fs::read_dir(self.folder()).unwrap().map(|e| e.unwrap().path()));
        assert_eq!(files.len(), 1, "{files:?}");
        files.remove(0)
    }
}

#[test]
fn a_build_is_kept_privately_for_its_own_compiler() {
    let Some(bench) = Bench::new() else { return };
    assert_eq!([bench.builds(), bench.builds()], [1, 0]);
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(bench.folder()), mode(bench.entry())], [0o700, 0o600]);
    assert_eq!(
        [bench.builds_with("-DOTHER"), bench.builds_with("-DOTHER"), bench.builds()],
        [1, 0, 0]
    );
}

#[test]
fn a_damaged_entry_costs_one_rebuild() {
    let Some(bench) = Bench::new() else { return };
    bench.builds();
    let whole = fs::read(bench.entry()).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() / 2], &[], &flipped] {
        fs::write(bench.entry(), damaged).unwrap();
        assert_eq!([bench.builds(), bench.builds()], [1, 0]);
    }
}

#[test]
fn a_killed_writer_costs_one_rebuild() {
    let Some(bench) = Bench::new() else { return };
    assert_eq!(bench.command("killed", "").output().unwrap().status.code(), None);
    assert_eq!([bench.builds(), bench.builds()], [1, 0]);
}

#[test]
fn concurrent_processes_leave_one_good_entry() {
    let Some(bench) = Bench::new() else { return };
    let children = Vec::from_iter((0..6).map(|_| bench.command("launch", "").spawn().unwrap()));
    children.into_iter().for_each(|child| assert_passed(child.wait_with_output().unwrap()));
    assert!(bench.entry().is_file());
    assert_eq!(bench.builds(), 0);
}

#[test]
fn a_folder_that_cannot_be_written_costs_rebuilds() {
    let Some(bench) = Bench::new() else { return };
    // Permissions do not stop the superuser, and a file in the way does.
    fs::write(bench.path("cache"), "").unwrap();
    assert_eq!([bench.builds(), bench.builds()], [1, 1]);

    fs::remove_file(bench.path("cache")).unwrap();
    fs::create_dir_all(bench.folder()).unwrap();
    fs::set_permissions(bench.folder(), Permissions::from_mode(0o500)).unwrap();
    assert_eq!(bench.builds(), 1);
}

#[test]
fn what_others_could_have_written_is_not_loaded() {
    let Some(bench) = Bench::new() else { return };
    bench.builds();
    fs::set_permissions(bench.entry(), Permissions::from_mode(0o666)).unwrap();
    assert_eq!([bench.builds(), bench.builds()], [1, 0]);
    fs::set_permissions(bench.folder(), Permissions::from_mode(0o777)).unwrap();
    assert_eq!([bench.builds(), bench.builds()], [1, 1]);
}
