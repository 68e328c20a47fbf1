//! Each launch here is in a new process, with a C compiler that counts its builds.

use crate::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const COMPILER: &str = r#"
case "$*" in *-shared*)
    echo >> "$(dirname "$0")/builds"
    ls -A "$KERNEL_CACHE_DIR/kernel-runtime" > "$(dirname "$0")/seen" 2> /dev/null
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
            // On a network, a file that is removed while it is mapped lingers as `.nfs…`.
            let mapped = fs::read_to_string("/proc/self/maps").unwrap_or_default();
            assert!(!mapped.contains(&std::env::var("KERNEL_CACHE_DIR").unwrap()), "{mapped}");
            return None;
        }
        let bench = Bench(tempfile::tempdir().unwrap());
        fs::write(bench.path("cc.sh"), COMPILER).unwrap();
        fs::write(bench.path("builds"), "").unwrap();
        fs::create_dir(bench.path("tmp")).unwrap();
        Some(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, role: &str, options: &str) -> Command {
        let (cache, cc) =
            (self.path("cache"), format!("sh {} {options}", self.path("cc.sh").display()));
        let mut command = child(role, &[("KERNEL_CACHE_DIR", cache.as_ref()), ("CC", cc.as_ref())]);
        command.env("TMPDIR", self.path("tmp"));
        command
    }

    /// How many builds a launch with this compiler takes.
    fn builds_with(&self, options: &str) -> usize {
        self.builds_of(self.command("launch", options))
    }

    /// The same, with mounts of its own that `setup` makes.
    #[cfg(target_os = "linux")]
    fn builds_after(&self, setup: &str) -> usize {
        self.builds_of(after("unshare --map-root-user --mount", setup, self.command("launch", "")))
    }

    fn builds_of(&self, mut command: Command) -> usize {
        let count = || fs::read(self.path("builds")).unwrap().len();
        let before = count();
        assert_passed(command.output().unwrap());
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

#[test]
fn a_warm_cache_needs_no_compiler_and_a_new_version_builds_again() {
    let Some(bench) = Bench::new() else { return };
    let install = |script: &str| fs::write(bench.path("cc.sh"), script).unwrap();
    let version = |major| COMPILER.replace("exec cc", &format!("exec cc -DVERSION={major}"));
    assert_eq!(bench.builds(), 1);
    fs::remove_file(bench.path("cc.sh")).unwrap();
    assert_eq!(bench.builds(), 0);
    // This one has no headers.
    install(&version("1 -nostdinc"));
    assert_eq!(bench.builds(), 1);
    install(&version("2"));
    assert_eq!([bench.builds(), bench.builds()], [1, 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn full_and_noexec_folders_cost_at_most_a_rebuild() {
    let Some(bench) = Bench::new() else { return };
    fs::create_dir(bench.path("cache")).unwrap();
    let mount = |options: &str, at: &str| format!("mount -t tmpfs -o {options} none \"${at}\"");
    let (cache, temporary) = ("KERNEL_CACHE_DIR", "TMPDIR");
    assert_eq!(
        bench.builds_after(&[mount("noexec", cache), mount("noexec", temporary)].join(";")),
        1
    );
    assert_eq!(bench.builds_after(&mount("size=4k", cache)), 1);
    // The source fits, and what the compiler makes of it does not.
    assert_eq!([bench.builds_after(&mount("size=8k", temporary)), bench.builds()], [2, 0]);
}

#[test]
fn nothing_is_built_in_the_cache_and_what_a_killed_process_left_goes() {
    let Some(bench) = Bench::new() else { return };
    bench.command("killed", "").output().unwrap();
    assert_eq!(fs::read_to_string(bench.path("seen")).unwrap(), "");
    fs::write(bench.folder().join(".tmpABCDEF"), "half an entry").unwrap();
    fs::write(bench.path("tmp/the user's"), "").unwrap();
    let list = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let litter = Vec::from_iter(list(bench.folder()).chain(list(bench.path("tmp"))));
    assert_eq!(litter.len(), 3);
    for entry in litter {
        fs::File::open(entry.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    bench.builds();
    assert!(bench.entry().is_file());
    assert_eq!(Vec::from_iter(list(bench.path("tmp")).map(|e| e.file_name())), ["the user's"]);
}

#[cfg(target_os = "linux")]
#[test]
fn each_model_of_cpu_has_its_own_entry() {
    let Some(bench) = Bench::new() else { return };
    let builds_on = |cpuinfo: &str| {
        fs::write(bench.path("cpuinfo"), cpuinfo).unwrap();
        bench.builds_after("mount --bind \"$TMPDIR/../cpuinfo\" /proc/cpuinfo")
    };
    let (one, other) = ("model name : One\n\n", "model name : Other\n\n");
    assert_eq!([builds_on(one), builds_on(other), builds_on(&one.repeat(64))], [1, 1, 0]);
}
