//! The directive that has a loop fetch its tiles early.

use super::arguments::{expected, integer};
use super::{Transformation, select};
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::script::Directive;

pub const PIPELINE_LOOP: Transformation = Transformation {
    name: "pipeline_loop",
    usage: "pipeline_loop(k_outer, 3)",
    args: 2..=2,
    options: &["within"],
    lists: &[],
    apply,
};

fn apply(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let depth = integer(&plan.constants, &directive.args[1])?;
    if !(2..=16).contains(&depth) {
        return Err(expected(&directive.args[1], "from 2 to 16 buffers"));
    }
    let loops = select::loops(plan, &select::within(plan, directive)?, &directive.args[0])?;
    plan.pipelines.retain(|old| !loops.contains(&old.0));
    plan.pipelines.extend(loops.into_iter().map(|var| (var, depth, directive.span)));
    Ok(())
}
