//! What a library built for the host depends on, besides its source.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

/// The fields of `/proc/cpuinfo` that name a model and its features, on x86, Arm, POWER and RISC-V.
const MODEL_FIELDS: [&str; 12] = [
    "vendor_id",
    "cpu family",
    "model",
    "model name",
    "flags",
    "CPU implementer",
    "CPU variant",
    "CPU part",
    "Features",
    "cpu",
    "isa",
    "uarch",
];

/// The CPU's model and features, and the C library. `None` where the system does not tell.
pub(crate) fn identity() -> Option<&'static str> {
    static KNOWN: LazyLock<Option<String>> = LazyLock::new(|| {
        let cpu = model(BufReader::new(File::open("/proc/cpuinfo").ok()?));
        (!cpu.is_empty()).then(|| format!("{cpu}\n{}", c_library()))
    });
    KNOWN.as_deref()
}

/// Reads only the first core's fields: a large machine is slow to list them all.
fn model(cpuinfo: impl BufRead) -> String {
    let lines = cpuinfo.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let is_wanted = |line: &String| {
        line.split_once(':').is_some_and(|(field, _)| MODEL_FIELDS.contains(&field.trim()))
    };
    lines.filter(is_wanted).collect::<Vec<_>>().join("\n")
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn c_library() -> String {
    // SAFETY: it returns a static string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    format!("glibc {}", version.to_string_lossy())
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn c_library() -> String {
    format!("the C library of {}", std::env::consts::OS)
}

#[cfg(test)]
mod tests {
    use super::model;

    #[test]
    fn a_model_is_its_name_and_features_and_not_its_cores_or_clock() {
        let of = |name: &str, flags: &str, cores: usize| {
            let core = format!(
                "processor\t: 0\nmodel name\t: {name}\ncpu MHz\t\t: {cores}00.0\n\
                 cpu cores\t: {cores}\nflags\t\t: {flags}\n\n"
            );
            model(core.repeat(cores).as_bytes())
        };
        assert_eq!(of("EPYC", "avx2", 2), of("EPYC", "avx2", 64));
        assert_ne!(of("EPYC", "avx2", 2), of("Xeon", "avx2", 2));
        assert_ne!(of("EPYC", "avx2", 2), of("EPYC", "avx2 avx512f", 2));
    }
}
