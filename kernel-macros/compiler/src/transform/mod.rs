//! The directives of a `transforms` block. Each edits the plan; the verifier judges the result.
//!
//! A new directive is a `Transformation` in a file of its own and a line in `ALL`.

mod arguments;
mod buffer_array;
mod candidates;
mod corners;
mod definitions;
mod extract;
mod footprint;
mod fusion;
mod hull;
mod layout;
mod map;
mod matrices;
mod memory;
mod padding;
mod pattern;
mod pipelines;
mod precompute;
mod prefixes;
mod reductions;
mod select;
mod siblings;
mod split;
mod staged;
mod subgroups;
mod tag;
mod updates;

pub use arguments::tag_name;
pub use candidates::candidates;
pub use definitions::{Rewrite, rewrites};
pub use extract::terms;
pub use layout::{axes_in_memory, settle_layouts};
pub use memory::{by_value_obstacle, constant_bytes, input_obstacle};
pub use padding::filled_box;
pub use prefixes::blocking;
pub use siblings::fusable_reductions;
pub use updates::gathering_obstacle;

use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{Directive, Script};
use std::ops::RangeInclusive;

struct Transformation {
    name: &'static str,
    /// A whole example, for errors.
    usage: &'static str,
    args: RangeInclusive<usize>,
    options: &'static [&'static str],
    /// The arguments that take a list. Any other list is a choice between tuning candidates.
    lists: &'static [usize],
    apply: fn(&mut Plan, &Directive) -> Result<()>,
}

const ALL: &[Transformation] = &[
    split::SPLIT_INAME,
    split::CHUNK_INAME,
    split::JOIN_INAMES,
    map::MAP_DOMAIN,
    reductions::SPLIT_REDUCTION_OUTWARD,
    reductions::SPLIT_REDUCTION_INWARD,
    prefixes::BLOCK_PREFIXES,
    siblings::FUSE_REDUCTIONS,
    tag::TAG_INAMES,
    tag::PRIORITIZE_LOOPS,
    tag::GROUP_SIZE,
    fusion::DUPLICATE_INAMES,
    fusion::RENAME_INAME,
    fusion::FUSE_LOOPS,
    fusion::DISTRIBUTE_LOOPS,
    fusion::ADD_GBARRIER,
    precompute::PRECOMPUTE,
    precompute::ADD_PREFETCH,
    buffer_array::BUFFER_ARRAY,
    updates::BUFFER_ATOMICS,
    extract::EXTRACT_SUBST,
    extract::SPLIT_TERMS,
    definitions::ASSIGNMENT_TO_SUBST,
    definitions::EXPAND_SUBST,
    definitions::COLLECT_COMMON_FACTORS,
    memory::SET_TEMPORARY_ADDRESS_SPACE,
    memory::SWIZZLE,
    memory::PASS_BY_VALUE,
    memory::STREAM_STORES,
    memory::WARM_CACHE,
    pipelines::PIPELINE_LOOP,
    subgroups::REDUCE_IN_SUBGROUPS,
    subgroups::SHUFFLE_IN_SUBGROUPS,
    matrices::USE_MATRIX_INSTRUCTIONS,
    layout::SPLIT_ARRAY_DIM,
    layout::SPLIT_ARRAY_AXIS,
    layout::TAG_ARRAY_AXES,
    layout::ADD_PADDING,
    layout::FIND_PADDING_MULTIPLE,
    arguments::LET,
];

/// Finds a directive's transformation and checks that it is called in the right form.
fn lookup(directive: &Directive) -> Result<&'static Transformation> {
    let name = &directive.name;
    let Some(found) = ALL.iter().find(|known| known.name == name.text) else {
        if name.text == "auto" {
            return Err(Diagnostic::error(
                directive.span,
                "`auto;` must be the block's last directive",
            )
            .help("it takes no arguments, and finishes what the directives before it began"));
        }
        return Err(Diagnostic::error(
            name.span,
            format!("no transformation is called `{}`", name.text),
        )
        .nearest(&name.text, ALL.iter().map(|known| known.name)));
    };
    let usage = format!("write it like `{};`", found.usage);
    if !found.args.contains(&directive.args.len()) {
        let amount = if directive.args.len() < *found.args.start() { "few" } else { "many" };
        let message = format!("`{}` has too {amount} arguments", name.text);
        return Err(Diagnostic::error(directive.span, message).help(usage));
    }
    for (at, (option, _)) in directive.options.iter().enumerate() {
        if !found.options.contains(&option.text.as_str()) {
            let known = match found.options {
                [] => usage,
                options => format!("its options are `{}`", options.join("`, `")),
            };
            let message = format!("`{}` has no option `{}`", name.text, option.text);
            return Err(Diagnostic::error(option.span, message)
                .help(known)
                .nearest(&option.text, found.options.iter().copied()));
        }
        if directive.options[..at].iter().any(|(earlier, _)| earlier.text == option.text) {
            return Err(Diagnostic::error(
                option.span,
                format!("`{}` is given twice", option.text),
            ));
        }
    }
    let has_value = found.usage.starts_with("let ");
    if directive.binding.is_some() != has_value {
        let problem = if has_value { "gives a number that needs a name" } else { "gives no value" };
        return Err(Diagnostic::error(directive.span, format!("`{}` {problem}", name.text))
            .help(format!("write it like `{};`", found.usage)));
    }
    Ok(found)
}

/// The directives that are wrong whatever the kernel and the directives before them.
pub fn malformed(scripts: &[Script]) -> impl Iterator<Item = Diagnostic> {
    scripts.iter().flat_map(Script::written).filter_map(|directive| lookup(directive).err())
}

pub fn apply(plan: &mut Plan, directive: &Directive) -> Result<()> {
    (lookup(directive)?.apply)(plan, directive)
}

fn no_effect(plan: &mut Plan, directive: &Directive, why: &str) {
    let message = format!("this `{}` has no effect: {why}", directive.name.text);
    plan.warnings.push(Diagnostic::warning(directive.span, message));
}
