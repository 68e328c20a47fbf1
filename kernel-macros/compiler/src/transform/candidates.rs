//! Expands the lists of tuning candidates in a block into one plain block for each combination.

use super::lookup;
use crate::diagnostics::{Diagnostic, Result};
use crate::script::{Directive, Value, ValueKind};

/// Each candidate is verified and printed at compile time.
const MAX_CANDIDATES: usize = 64;

const LIST_OPTIONS: [&str; 3] = ["within", "before", "new_inames"];

/// The first takes the first member of every list.
pub fn candidates(directives: &[Directive]) -> Result<Vec<Vec<Directive>>> {
    let mut blocks = vec![directives.to_vec()];
    for (at, directive) in directives.iter().enumerate() {
        for slot in 0..slots(&mut directive.clone()).len() {
            let list = slots(&mut blocks[0][at]).swap_remove(slot).clone();
            let ValueKind::List(choices) = list.kind else { continue };
            if choices.is_empty() || blocks.len() * choices.len() > MAX_CANDIDATES {
                let message = format!(
                    "a block may have from 1 to {MAX_CANDIDATES} combinations of candidates"
                );
                return Err(Diagnostic::error(list.span, message));
            }
            let choose = |(choice, block): (&Value, &Vec<Directive>)| {
                let mut block = block.clone();
                *slots(&mut block[at]).swap_remove(slot) = choice.clone();
                block
            };
            let pairs =
                choices.iter().flat_map(|choice| blocks.iter().map(move |block| (choice, block)));
            blocks = pairs.map(choose).collect();
        }
    }
    Ok(blocks)
}

/// The values of a directive where a list would be a choice.
fn slots(directive: &mut Directive) -> Vec<&mut Value> {
    let Ok(transformation) = lookup(directive) else { return Vec::new() };
    let args =
        directive.args.iter_mut().enumerate().filter(|(at, _)| !transformation.lists.contains(at));
    let args = args.map(|(_, value)| match value {
        Value { kind: ValueKind::Pair(pair), .. } => &mut pair[1],
        value => value,
    });
    let options = directive
        .options
        .iter_mut()
        .filter(|(name, _)| !LIST_OPTIONS.contains(&name.text.as_str()));
    args.chain(options.map(|(_, value)| value)).collect()
}
