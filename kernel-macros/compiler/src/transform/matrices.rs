//! The directive that gives a tile of a product to a subgroup's matrix instructions.

use super::arguments::flag;
use super::split::refuse_parallel;
use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, MatrixLoops, Plan, tagged};
use crate::script::Directive;
use kernel_ir::Tag::{Ilp, Local, Unroll};
use kernel_ir::{MatrixInstruction, Tag, Var};

pub const USE_MATRIX_INSTRUCTIONS: Transformation = Transformation {
    name: "use_matrix_instructions",
    usage: "use_matrix_instructions(i_inner, j_inner, k_inner)",
    args: 3..=3,
    options: &["teams", "within"],
    lists: &[],
    apply,
};

fn apply(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let (stages, blame) = (select::within(plan, directive)?, directive.span);
    let [rows, columns, terms] =
        [0, 1, 2].map(|at| select::loops(plan, &stages, &directive.args[at]));
    let (rows, columns, terms) = (rows?, columns?, terms?);
    let sums = || stages.iter().flat_map(|at| plan.stages[*at].domains().into_iter().skip(1));
    let is_term = |var: &Var| sums().any(|sum| sum.vars().contains(var));
    if rows == columns || rows.iter().chain(&columns).any(is_term) || !terms.iter().all(is_term) {
        return Err(Diagnostic::error(
            blame,
            "this takes two loops of a statement, then one of its sum",
        ));
    }
    for var in rows.iter().chain(&columns).chain(&terms) {
        refuse_parallel(plan, &stages, *var, directive)?;
    }
    let split = |plan: &mut Plan, var: Var, stem: &str, factor, (part, tag): (&str, Tag)| {
        let [outer, inner] = ["tile", part].map(|part| plan.vars.fresh(format!("{stem}_{part}")));
        let change =
            LoopChange::split(var, factor, tagged(outer, Ilp, blame), tagged(inner, tag, blame));
        select::change_loops(plan, &stages, &change);
        [outer, inner]
    };
    let ([across, down], mut pairs) = (MatrixInstruction::LANES, Vec::new());
    let in_teams = flag(directive, "teams")?;
    for var in rows {
        let stem = plan.vars.name(var).to_owned();
        let [outer, _] = split(plan, var, &stem, down, ("lane", Local(1)));
        if in_teams {
            let [outer, _] = split(plan, outer, &stem, 2, ("half", Ilp));
            split(plan, outer, &stem, MatrixInstruction::TEAM, ("member", Local(2)));
        }
    }
    for var in columns {
        let stem = plan.vars.name(var).to_owned();
        let [outer, pair] = split(plan, var, &stem, 2, ("pair", Ilp));
        split(plan, outer, &stem, across, ("lane", Local(0)));
        pairs.push(pair);
    }
    for var in terms {
        for at in select::followers(plan, &stages, var) {
            plan.stages[at].each_domain_mut(&mut |domain| {
                let own = domain.loops.iter_mut().filter(|each| each.var == var);
                own.for_each(|each| (each.tag, each.blame) = (Unroll, Some(blame)));
            });
        }
        plan.matrices.push(MatrixLoops { terms: var, pairs: pairs.clone(), in_teams, blame });
    }
    Ok(())
}
