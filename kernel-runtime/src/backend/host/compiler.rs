//! Turns C or ISPC source into a shared library, through the disk cache.

use crate::cache::{Cache, Key};
use crate::error::Result;
use crate::{Error, ErrorKind};
use kernel_ir::spec::Target;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs, io};
use tempfile::TempDir;

const C_OPTIONS: &[&str] = &[
    "-std=gnu11",
    "-O3",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
    "-Werror=implicit-function-declaration",
    "-fPIC",
];

const THIS_CPU: &[&str] = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
    &["-march=native", "-mprefer-vector-width=512"]
} else {
    &["-mcpu=native"]
};

// Offsets in bytes pass 32 bits well before indices do.
const ISPC_OPTIONS: &[&str] = &["-O2", "--target=host", "--pic", "--addressing=64", "--woff"];

/// A library in a private folder, which goes when this is dropped.
pub(super) struct Built {
    pub library: PathBuf,
    _folder: TempDir,
}

/// A compiler, named by an environment variable that may add arguments, as `CC` does for `make`.
struct Tool {
    variable: &'static str,
    default: &'static str,
}

const CC: Tool = Tool { variable: "CC", default: "cc" };
const ISPC: Tool = Tool { variable: "ISPC", default: "ispc" };

impl Tool {
    fn words(&self) -> Vec<String> {
        match env::var(self.variable) {
            Ok(path) if Path::new(&path).is_file() => vec![path],
            Ok(line) if !line.trim().is_empty() => {
                line.split_whitespace().map(Into::into).collect()
            }
            _ => vec![self.default.to_owned()],
        }
    }

    /// The standard output.
    fn run(&self, add_arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<String> {
        let words = self.words();
        let (name, variable) = (&words[0], self.variable);
        let mut command = Command::new(name);
        let output = add_arguments(command.args(&words[1..]).stdin(Stdio::null())).output();
        let output = output.map_err(|error| {
            let message = format!(
                "the compiler `{name}` did not start ({error}): install it, or set {variable} to \
                 the one to use"
            );
            Error::new(ErrorKind::Build, message)
        })?;
        if !output.status.success() {
            let (status, log) = (output.status, String::from_utf8_lossy(&output.stderr));
            return Err(Error::new(
                ErrorKind::Build,
                format!("`{name}` failed ({status}):\n{log}"),
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The command and what it prints for `question`, which is asked once if it is answered.
    fn identity<'a>(&self, known: &'a OnceLock<String>, question: &[&str]) -> Result<&'a str> {
        if let Some(identity) = known.get() {
            return Ok(identity);
        }
        let answer = self.run(|command| command.args(question))?;
        let mut lines: Vec<&str> = answer.lines().collect();
        lines.sort_unstable();
        Ok(known.get_or_init(|| format!("{:?}\n{}", self.words(), lines.join("\n"))))
    }
}

/// The predefined macros name the compiler's version and every feature of the CPU that it uses.
fn cc_identity() -> Result<&'static str> {
    static KNOWN: OnceLock<String> = OnceLock::new();
    CC.identity(&KNOWN, &[THIS_CPU, &["-dM", "-E", "-x", "c", "-"]].concat())
}

fn ispc_identity() -> Result<&'static str> {
    static KNOWN: OnceLock<String> = OnceLock::new();
    ISPC.identity(&KNOWN, &["--version"])
}

pub(crate) fn has_ispc() -> Result<()> {
    ispc_identity().map(drop).map_err(|error| Error::new(ErrorKind::NoDevice, error.to_string()))
}

fn file_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Build, format!("no temporary file to build in: {error}"))
}

pub(super) fn build(target: Target, source: &str, macros: &[String]) -> Result<Built> {
    let is_ispc = target == Target::Ispc;
    let defined: Vec<String> = macros.iter().map(|name| format!("-D{name}")).collect();
    let options = if is_ispc { ISPC_OPTIONS.to_vec() } else { [C_OPTIONS, THIS_CPU].concat() };
    let options: Vec<&str> =
        options.into_iter().chain(defined.iter().map(String::as_str)).collect();
    let second_compiler = if is_ispc { ispc_identity()? } else { "" };
    let key = Key::new("library", &[source, &options.join(" "), cc_identity()?, second_compiler]);

    // A library is loaded from a copy of its own, so nothing that happens to the cache reaches it.
    let cache = Cache::of_user();
    let folder = cache.workspace().map_err(file_error)?;
    let library = folder.path().join(libloading::library_filename("kernel"));
    if let Some(bytes) = cache.load(&key) {
        fs::write(&library, bytes).map_err(file_error)?;
        return Ok(Built { library, _folder: folder });
    }

    let text = folder.path().join(if is_ispc { "kernel.ispc" } else { "kernel.c" });
    fs::write(&text, source).map_err(file_error)?;
    if is_ispc {
        let object = folder.path().join("kernel.o");
        ISPC.run(|ispc| ispc.args(&options).arg(&text).arg("-o").arg(&object))?;
        CC.run(|cc| cc.args(["-shared", "-o"]).args([&library, &object]).arg("-lm"))?;
    } else {
        CC.run(|cc| cc.args(&options).args(["-shared", "-o"]).args([&library, &text]).arg("-lm"))?;
    }
    cache.store(&key, &fs::read(&library).map_err(file_error)?);
    Ok(Built { library, _folder: folder })
}
