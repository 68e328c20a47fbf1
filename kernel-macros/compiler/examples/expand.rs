//! Compiles a file of kernel text with no `rustc`, and prints what the compiler makes of it.
//!
//! `cargo run -p kernel-compiler --example expand -- FILE [WHAT]`

use kernel_compiler::diagnostics::{Diagnostic, Severity};
use kernel_compiler::pipeline::{self, Compiled};
use kernel_compiler::syntax::{self, SpanTable};
use kernel_ir::spec::Target;
use std::process::ExitCode;
use std::time::Instant;

const USAGE: &str = "usage: expand FILE [report | scripts | opencl | cuda | c | ispc | times]";

fn main() -> ExitCode {
    run().unwrap_or_else(|message| {
        eprintln!("{message}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode, String> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (path, what) = match &args[..] {
        [path] => (path, "report"),
        [path, what] => (path, what.as_str()),
        _ => return Err(USAGE.into()),
    };
    let target = Target::ALL.into_iter().find(|target| target.name() == what);
    if target.is_none() && !["report", "scripts", "times"].contains(&what) {
        return Err(USAGE.into());
    }
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;

    let start = Instant::now();
    let syntax::Parsed { spans, kernels, errors: mut diagnostics, .. } = syntax::parse_text(&text);
    let parsing = start.elapsed();
    let output = pipeline::compile(&kernels);
    let total = start.elapsed();

    for result in output.kernels {
        for instance in result.map_err(|errors| diagnostics.extend(errors)).unwrap_or_default() {
            print_instance(&instance, what, target);
            diagnostics.extend(instance.warnings);
        }
    }
    diagnostics.iter().for_each(|diagnostic| print_diagnostic(&spans, diagnostic));
    let times = [("parse", parsing)].into_iter().chain(output.times).chain([("elapsed", total)]);
    let times = times.map(|(pass, time)| format!("{pass} {:.1} ms", time.as_secs_f64() * 1e3));
    eprintln!("{}", times.collect::<Vec<_>>().join(", "));
    let failed = diagnostics.iter().any(|diagnostic| diagnostic.severity != Severity::Warning);
    Ok(ExitCode::from(u8::from(failed)))
}

fn print_instance(instance: &Compiled, what: &str, target: Option<Target>) {
    if what == "report" {
        print!("{}", instance.report);
    }
    for (position, variant) in instance.spec.variants.iter().enumerate() {
        let text = match target {
            Some(target) => variant.source(target).unwrap_or_else(|reason| reason),
            None if what == "scripts" => &variant.script,
            None => continue,
        };
        let name = &instance.spec.program.name;
        println!("// {name}, variant {position}, for {:?}\n{text}", variant.serves);
    }
}

fn print_diagnostic(spans: &SpanTable, diagnostic: &Diagnostic) {
    eprintln!("{:?}: {}", diagnostic.severity, diagnostic.message);
    eprintln!("  at: {}", spans.tokens(diagnostic.span));
    for (span, note) in &diagnostic.notes {
        eprintln!("  note: {note}\n  at: {}", spans.tokens(*span));
    }
    if let Some(help) = &diagnostic.help {
        eprintln!("  help: {help}");
    }
}
