//! The commands that turn C or ISPC source into a shared library.

use crate::error::Result;
use crate::{Error, ErrorKind};
use kernel_ir::spec::Target;
use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// The first with `#pragma GCC unroll`, and with all of these options.
const OLDEST_GCC: u32 = 8;

const C_OPTIONS: &[&str] = &[
    "-std=gnu11",
    "-O3",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
    // A frame that outgrows its stack then stops at the guard page.
    "-fstack-clash-protection",
    "-Werror=implicit-function-declaration",
    "-fPIC",
];

const THIS_CPU: &[&str] = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
    &["-march=native", "-mprefer-vector-width=512"]
} else {
    &["-mcpu=native"]
};

const ISPC_OPTIONS: &[&str] = &[
    "-O2",
    "--target=host",
    "--pic",
    // Offsets in bytes pass 32 bits well before indices do.
    "--addressing=64",
    "--woff",
    // ISPC 1.17 takes an array as long as a vector for one, and blends stores past its end.
    "--opt=disable-blended-masked-stores",
];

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

    /// What it prints for `question`, which is asked once if it is answered.
    fn identity<'a>(&self, known: &'a OnceLock<String>, question: &[&str]) -> Result<&'a str> {
        if let Some(identity) = known.get() {
            return Ok(identity);
        }
        let answer = self.run(|command| command.args(question))?;
        let mut lines: Vec<&str> = answer.lines().collect();
        lines.sort_unstable();
        Ok(known.get_or_init(|| lines.join("\n")))
    }
}

/// The predefined macros name the compiler's version and every feature of the CPU that it uses.
fn cc_identity() -> Result<&'static str> {
    static KNOWN: OnceLock<String> = OnceLock::new();
    let macros = CC.identity(&KNOWN, &[THIS_CPU[0], "-dM", "-E", "-x", "c", "-"])?;
    let number = |name: &str| {
        let definition = format!("#define {name} ");
        macros.lines().find_map(|line| line.strip_prefix(&definition)?.parse::<u32>().ok())
    };
    // Clang calls itself GCC 4.
    match (number("__clang__"), number("__GNUC__")) {
        (None, Some(major)) if major < OLDEST_GCC => {
            let (name, minor) = (&CC.words()[0], number("__GNUC_MINOR__").unwrap_or(0));
            let message = format!(
                "`{name}` is GCC {major}.{minor}, and kernels need GCC {OLDEST_GCC} or later, or \
                 Clang: set CC to one of those"
            );
            Err(Error::new(ErrorKind::Build, message))
        }
        _ => Ok(macros),
    }
}

fn ispc_identity() -> Result<&'static str> {
    static KNOWN: OnceLock<String> = OnceLock::new();
    ISPC.identity(&KNOWN, &["--version"])
}

pub(crate) fn has_ispc() -> Result<()> {
    ispc_identity().map(drop).map_err(|error| Error::new(ErrorKind::NoDevice, error.to_string()))
}

/// How one form of a source is built.
pub(super) struct Compiler {
    is_ispc: bool,
    options: Vec<String>,
}

impl Compiler {
    pub fn new(target: Target, macros: &[String]) -> Compiler {
        let is_ispc = target == Target::Ispc;
        let fixed = if is_ispc { ISPC_OPTIONS.to_vec() } else { [C_OPTIONS, THIS_CPU].concat() };
        let defined = macros.iter().map(|name| format!("-D{name}"));
        Compiler { is_ispc, options: fixed.into_iter().map(Into::into).chain(defined).collect() }
    }

    /// All that is known of it without running it.
    pub fn command(&self) -> String {
        format!("{:?}", (self.is_ispc.then(|| ISPC.words()), CC.words(), &self.options))
    }

    /// An error if it is missing or too old.
    pub fn version(&self) -> Result<String> {
        Ok([cc_identity()?, if self.is_ispc { ispc_identity()? } else { "" }].concat())
    }

    pub fn file_name(&self) -> &'static str {
        if self.is_ispc { "kernel.ispc" } else { "kernel.c" }
    }

    /// Every other file that it makes goes in `folder`.
    pub fn compile(&self, folder: &Path, text: &Path, library: &Path) -> Result<()> {
        let link = |options: &[String], input: &Path| {
            CC.run(|cc| {
                cc.env("TMPDIR", folder).args(options);
                cc.args(["-shared", "-o"]).args([library, input]).arg("-lm")
            })
        };
        if !self.is_ispc {
            return link(&self.options, text).map(drop);
        }
        let object = folder.join("kernel.o");
        ISPC.run(|ispc| ispc.args(&self.options).arg(text).arg("-o").arg(&object))?;
        link(&[], &object).map(drop)
    }
}
