//! `block_prefixes`. It changes the program that the other directives see, so the driver reads it first.

use super::arguments::{flag, integer_from, members, option};
use super::{Transformation, lookup};
use crate::diagnostics::{Diagnostic, Result};
use crate::prefixes::Blocking;
use crate::script::Directive;
use kernel_ir::Program;

pub const BLOCK_PREFIXES: Transformation = Transformation {
    name: "block_prefixes",
    usage: "block_prefixes([16, 16, 16], tiles = 1)",
    args: 1..=1,
    options: &["tiles", "wide", "doubling"],
    lists: &[0],
    apply: |_, _| Ok(()),
};

const MOST_LINES: usize = 4;
const LONGEST_CHUNK: i64 = 1 << 30;

/// What the block asks for, if it does.
pub fn blocking(program: &Program, block: &[Directive]) -> Result<Option<Blocking>> {
    let mut given = block.iter().filter(|each| each.name.text == BLOCK_PREFIXES.name);
    let Some(directive) = given.next() else { return Ok(None) };
    if let Some(again) = given.next() {
        return Err(Diagnostic::error(
            again.span,
            "one `block_prefixes` serves all the kernel's prefixes",
        ));
    }
    lookup(directive)?;
    let number = |least, value| integer_from(least, &program.constants, value);
    let lines = members(&directive.args[0])
        .iter()
        .map(|value| number(2, value))
        .collect::<Result<Vec<_>>>()?;
    let tiles = option(directive, "tiles").map(|value| number(1, value)).transpose()?;
    let length =
        lines.iter().chain(&tiles).fold(1i64, |length, factor| length.saturating_mul(*factor));
    if lines.len() > MOST_LINES
        || !(2..=LONGEST_CHUNK).contains(&length) && (tiles.is_some() || length > 1)
    {
        let message = format!(
            "a tile has at most {MOST_LINES} axes, and a chunk from 2 to {LONGEST_CHUNK} terms"
        );
        return Err(Diagnostic::error(directive.span, message));
    }
    Ok(Some(Blocking {
        lines,
        tiles,
        is_wide: flag(directive, "wide")?,
        doubles: flag(directive, "doubling")?,
    }))
}
