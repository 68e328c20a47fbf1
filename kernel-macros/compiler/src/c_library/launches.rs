//! The C that runs one variant: what the runtime's plan and its host queue do.

use super::arithmetic::{
    OVERFLOW, bound, count, index_ranges, not_negative, product, quoted, sum, var,
};
use super::checks::strided;
use super::signature::{Parameter, interleaved, owner};
use kernel_ir::spec::{CALL_SUFFIX, Entry, HostStep, Launches, Param};
use kernel_ir::{Loop, Program};
use std::collections::BTreeSet;

/// What any thread is taken to have to spare.
pub const SMALL_STACK: usize = 1 << 20;
/// Compilers do not make frames of over 2 GB.
const LARGEST_STACK: usize = 1 << 30;

pub fn needs_large_stack(entry: &Entry) -> bool {
    let items = entry.items.as_constant().map_or(usize::MAX, |items| items.max(0) as usize);
    items.saturating_mul(entry.private_bytes).saturating_add(entry.local_bytes) > SMALL_STACK
}

pub struct Runner<'a> {
    pub program: &'a Program,
    pub launches: &'a Launches,
    /// What the entries' names start with in the library.
    pub prefix: &'a str,
}

impl Runner<'_> {
    /// It follows the checks, and returns.
    pub fn lines(&self) -> Vec<String> {
        let Launches { scratch, steps, faults, zeroed, .. } = self.launches;
        let rows = index_ranges(&self.launches.index_ranges);
        let mut lines = vec!["static const krl_formula ranges[] = {".to_owned()];
        lines.extend(rows.chunks(4).map(|rows| format!("{},", rows.join(", "))));
        lines.extend(["};".to_owned(), format!("krl_range known[{}];", rows.len())]);
        self.steps(steps, Some(rows.len()), &mut lines);

        let mut end = "KRL_ALIGNMENT".to_owned();
        for (slot, scratch) in scratch.iter().enumerate() {
            lines.push(format!("const int64_t offset{slot} = {end};"));
            let bytes =
                product([not_negative(count(&scratch.len)), scratch.ty.bytes().to_string()]);
            let lines = format!("krl_ceil({bytes}, KRL_ALIGNMENT)");
            end = sum([format!("offset{slot}"), product([lines, "KRL_ALIGNMENT".to_owned()])]);
        }
        if !scratch.is_empty() {
            lines.extend([format!("const int64_t scratch_bytes = {end};"), OVERFLOW.to_owned()]);
            lines.push("char *const scratch = krl_take_scratch(scratch_bytes);".to_owned());
            let message = "\"temporaries need %lld bytes\", (long long)scratch_bytes";
            lines.push(format!("if (!scratch) KRL_FAIL(KERNEL_ERROR_MEMORY, {message});"));
        }
        for id in &BTreeSet::from_iter(zeroed.iter().map(|id| owner(self.program, *id))) {
            let (array, bytes) = (Parameter::Array(*id).own_name(), format!("bytes{}", id.0));
            let size = self.program.array(*id).ty.bytes();
            lines.push(match strided(self.program, *id) {
                Some(strided) => {
                    format!("if ({bytes} > 0) krl_zero((char *){array}, {size}, {strided});")
                }
                None => format!("if ({bytes} > 0) memset({array}, 0, (size_t){bytes});"),
            });
        }
        lines.extend(["uint32_t fault = 0;", "bool ran = true, ended = true;"].map(str::to_owned));
        self.steps(steps, None, &mut lines);
        lines.extend((!scratch.is_empty()).then(|| "krl_keep_scratch(scratch);".to_owned()));
        lines.push(format!(
            "if (!ended) KRL_FAIL(KERNEL_ERROR_FAULT, \"%s\", {});",
            quoted(Loop::NEVER_ENDED)
        ));
        lines.push(
            "if (!ran) KRL_FAIL(KERNEL_ERROR_MEMORY, \"there is no memory for a stack\");".into(),
        );
        for (number, text) in (1..).zip(faults) {
            lines.push(format!(
                "if (fault == {number}) KRL_FAIL(KERNEL_ERROR_FAULT, \"%s\", {});",
                quoted(text)
            ));
        }
        lines.push("return fault ? KERNEL_ERROR_FAULT : KERNEL_OK;".to_owned());
        lines
    }

    /// With the count of `ranges`, it only checks the launches, so that none is refused after an
    /// earlier one has written.
    fn steps(&self, steps: &[HostStep], ranges: Option<usize>, lines: &mut Vec<String>) {
        for step in steps {
            match step {
                HostStep::Launch(entry) => {
                    self.launch(&self.launches.entries[*entry], ranges, lines)
                }
                HostStep::Repeat { var: own, start, end, descending, body } => {
                    let (index, at) = (var(*own), own.0);
                    let is_while = end.as_constant() == Some(Loop::ENDLESS)
                        && body.iter().any(|step| matches!(step, HostStep::LeaveIf(_)));
                    let (start, end) = (bound(start), bound(end));
                    lines.extend([
                        "{".to_owned(),
                        format!("const int64_t start{at} = {start}, end{at} = {end};"),
                    ]);
                    lines.extend(ranges.map(|_| OVERFLOW.to_owned()));
                    lines.push(format!(
                        "int64_t at{at} = start{at};\nfor (; at{at} < end{at}; ++at{at}) {{"
                    ));
                    lines.push(match descending {
                        true => format!("{index} = end{at} - 1 - (at{at} - start{at});"),
                        false => format!("{index} = at{at};"),
                    });
                    self.steps(body, ranges, lines);
                    // The rounds of a `while` are alike, so checking one is enough.
                    lines.extend((is_while && ranges.is_some()).then(|| "break;".to_owned()));
                    lines.push("}".to_owned());
                    if is_while && ranges.is_none() {
                        lines.push(format!("if (at{at} == end{at}) ran = ended = false;"));
                    }
                    lines.push("}".to_owned());
                }
                HostStep::Clear(_) | HostStep::LeaveIf(_) if ranges.is_some() => {}
                HostStep::Clear(slot) => lines.push(format!("scratch[offset{slot}] = 0;")),
                HostStep::LeaveIf(slot) => {
                    lines.push(format!("if (!ran || scratch[offset{slot}]) break;"))
                }
            }
        }
    }

    fn launch(&self, entry: &Entry, ranges: Option<usize>, lines: &mut Vec<String>) {
        let groups = product(entry.groups.iter().map(|count| not_negative(bound(count))));
        let items = not_negative(bound(&entry.items));
        let private = product(["items".to_owned(), entry.private_bytes.to_string()]);
        let stack = sum([private, entry.local_bytes.to_string()]);
        lines.push("{".to_owned());
        lines.push(format!("const int64_t groups = {groups}, items = {items}, stack = {stack};"));
        if let Some(count) = ranges {
            let fits = format!("krl_indices_fit(ranges, {count}, known, v)");
            lines.push(format!(
                "lost |= krl_mul(&lost, krl_add(&lost, groups, groups), items) > 0 && !{fits};"
            ));
            lines.push(OVERFLOW.to_owned());
            let message = "\"a group needs %lld bytes of stack\", (long long)stack";
            lines.push(format!(
                "if (stack > {LARGEST_STACK}) KRL_FAIL(KERNEL_ERROR_MEMORY, {message});"
            ));
            return lines.push("}".to_owned());
        }
        let count = entry.params.len();
        lines.push(format!("krl_slot slots[{0}];\nvoid *args[{0}];", count.max(1)));
        for (at, param) in entry.params.iter().enumerate() {
            let of =
                |ty: &str, value: String| (format!("&({ty}){{{value}}}"), format!("sizeof({ty})"));
            let (from, bytes) = match *param {
                Param::Array(id) | Param::ByValue(id) => {
                    let start = Parameter::Array(owner(self.program, id)).own_name();
                    of(
                        "const void *",
                        match interleaved(self.program.array(id)) {
                            Some(field) => format!("(const char *){start} + {}", field.ty().offset),
                            None => start,
                        },
                    )
                }
                Param::Scratch(slot) => of("void *", format!("scratch + offset{slot}")),
                Param::Scalar(at) => {
                    let (ty, own) = (self.program.scalars[at].ty, Parameter::Scalar(at).own_name());
                    (if ty.lanes() > 1 { own } else { format!("&{own}") }, ty.bytes().to_string())
                }
                Param::Size(size) => of("int64_t", var(size)),
                Param::Stride(id, axis) => of("int64_t", format!("strides{}[{axis}]", id.0)),
                Param::Faults => of("void *", "&fault".to_owned()),
                Param::FaultBase => of("uint32_t", "1".to_owned()),
            };
            lines.push(format!("memcpy(slots + {at}, {from}, {bytes});"));
        }
        let function = format!("{}{}{CALL_SUFFIX}", self.prefix, entry.name);
        lines.push(format!("if (ran && groups > 0 && items > 0) ran = krl_spread({function}, slots, args, {count}, groups, stack);"));
        lines.push("}".to_owned());
    }
}
