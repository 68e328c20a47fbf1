//! `C_HEADER` and `C_LIBRARY`: a kernel's CPU schedules behind one C function that needs no Rust.

mod arithmetic;
mod checks;
mod choice;
mod launches;
mod signature;

use crate::target::function_name;
use choice::Offer;
use kernel_ir::spec::{CALL_SUFFIX, Flag, Spec, Target, Variant, preamble_flag};
use launches::{Runner, SMALL_STACK, needs_large_stack};
use std::fmt::Write;

const SUPPORT: &str = include_str!("support.c");

const OPENING: &str = "// For the speed of the Rust launcher, build this with GCC or Clang and these options, and link -lm:
//   -O3 -fopenmp -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math
// On x86, add -mprefer-vector-width=512. Never use -ffast-math.
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#pragma GCC diagnostic ignored \"-Wunused-variable\"
#pragma GCC diagnostic ignored \"-Wunused-function\"
#pragma GCC diagnostic ignored \"-Wtautological-compare\"
#pragma GCC diagnostic ignored \"-Wunknown-pragmas\"
";

pub fn header(spec: &Spec) -> String {
    signature::header(&spec.program, &function_name(&spec.program.name))
}

/// The source, or why C cannot express the kernel.
pub fn library(spec: &Spec) -> Result<String, String> {
    let (program, name) = (&spec.program, function_name(&spec.program.name));
    let has_strides =
        |id: &_| program.array(*id).is_interleaved() && checks::strided(program, *id).is_some();
    if let Some(id) = program.array_ids().find(has_strides) {
        let name = signature::array_name(program.array(id));
        return Err(format!("the C library takes no structs with strides, and `{name}` has them"));
    }
    let offers = choice::offers(spec);
    let variants = || offers.iter().map(|offer| &spec.variants[offer.variant]);
    let mut text = format!("{OPENING}{}\n", header(spec));
    let preambles = program.preambles.iter().enumerate().filter(|(_, preamble)| {
        preamble.device.is_none() && preamble.only.iter().all(|only| only == "cpu" || only == "c")
    });
    let flags = [Flag::Wide, Flag::Unaligned].map(|flag| flag.name().to_owned());
    for flag in flags.into_iter().chain(preambles.map(|(at, _)| preamble_flag(at))) {
        let _ = writeln!(text, "#define {flag}");
    }
    for Offer { variant: at, condition } in &offers {
        let source = private_source(&spec.variants[*at], *at, !program.preambles.is_empty())?;
        let _ = write!(text, "\n#if {condition}\n{source}#endif\n");
    }
    let entries = variants().flat_map(|variant| &variant.launches.entries);
    let unwanted = if entries.into_iter().any(needs_large_stack) { "small" } else { "large" };
    let _ = writeln!(text, "\n#define KRL_SMALL_STACK {SMALL_STACK}");
    let sections = SUPPORT.split("//@ ").filter(|section| !section.starts_with(unwanted));
    text.extend(sections.filter_map(|section| Some(section.split_once('\n')?.1)));

    let parameters = signature::parameters(program);
    let list = Vec::from_iter(parameters.iter().map(|each| each.ty(program) + &each.own_name()));
    let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
    let variables = variants().map(|variant| variant.launches.vars.count());
    let variables = variables.fold(program.vars.count().max(1), u32::max);
    let mut lines =
        vec![format!("int {name}({list}) {{"), format!("int64_t v[{variables}] = {{0}};")];
    lines.extend(parameters.iter().map(|each| format!("(void){};", each.own_name())));
    lines.push("bool lost = false;".to_owned());
    lines.extend(checks::checks(program, &parameters));
    if offers.len() > 1 {
        lines.splice(0..0, choice::chooser(spec, &offers));
        lines.push("const int schedule = krl_choose(v);".to_owned());
    }
    for Offer { variant: at, condition } in &offers {
        lines.push(format!("#if {condition}"));
        lines.push(if offers.len() > 1 {
            format!("if (schedule == {at}) {{")
        } else {
            "{".to_owned()
        });
        let launches = &spec.variants[*at].launches;
        lines.extend(Runner { program, launches, prefix: &prefix(*at) }.lines());
        lines.push("}\n#endif".to_owned());
    }
    lines.push("__builtin_unreachable();\n}".to_owned());
    let _ = write!(text, "\n{}\n", indented(&lines.join("\n")));
    let _ = writeln!(text, "const char *{name}_error(void) {{ return krl_message; }}\n");
    let _ = writeln!(text, "void {name}_release(void) {{ krl_keep_scratch(NULL); }}");
    Ok(text)
}

fn prefix(variant: usize) -> String {
    format!("krl{variant}_")
}

/// A variant's source with static entries, and with names that no other variant's has.
fn private_source(variant: &Variant, at: usize, is_alone: bool) -> Result<String, String> {
    let source = variant.source(Target::C)?;
    let (own, prefix) = (format!("kr{at}_"), prefix(at));
    let mut text = match is_alone {
        true => source.to_owned(),
        false => with_start(&with_start(source, "kr_", &own), "KR_", &own.to_uppercase()),
    };
    for name in variant.launches.entries.iter().map(|entry| &entry.name) {
        let renamed = format!("{prefix}{name}");
        text = text
            .replace(
                &format!("\nvoid {name}(\n"),
                &format!("\nstatic __attribute__((noinline)) void {renamed}(\n"),
            )
            .replace(
                &format!("\nvoid {name}{CALL_SUFFIX}("),
                &format!("\nstatic void {renamed}{CALL_SUFFIX}("),
            )
            .replace(&format!("\n  {name}(\n"), &format!("\n  {renamed}(\n"));
    }
    Ok(text)
}

/// Changes how the words that start with `old` start.
fn with_start(text: &str, old: &str, new: &str) -> String {
    let mut parts = text.split(old);
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_inside = result.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        result += if is_inside { old } else { new };
        result += part;
    }
    result
}

/// Lines that have an indent keep it.
fn indented(text: &str) -> String {
    let (mut result, mut depth) = (String::new(), 0);
    for line in text.lines() {
        depth -= usize::from(line.starts_with('}'));
        let indent = if line.starts_with(['#', ' ']) { 0 } else { depth };
        let _ = writeln!(result, "{}{line}", "  ".repeat(indent));
        depth += usize::from(line.ends_with('{') && !line.starts_with(' '));
    }
    result
}
