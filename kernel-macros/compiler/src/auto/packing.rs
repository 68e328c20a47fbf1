//! Copies of a large contraction's operands in scratch memory, where their tiles can be fetched in wide
//! loads of whole sectors.

use super::accesses::StridedAccess;
use super::axes::{Axis, points};
use super::draft::{Argument, Draft};
use super::launches::Launch;
use super::matrices::Matrices;
use super::products::Product;
use super::survey::Survey;
use super::{spread, transposes};
use crate::diagnostics::Result;
use kernel_ir::{Aff, ArrayId};

/// An element that so many results use is worth moving once more.
const USES: i64 = 1024;

/// The launches that make the copies, if any are worth making. A tile can only be padded until they are
/// [scheduled](schedule).
pub fn pack(
    draft: &mut Draft,
    survey: &Survey,
    product: &Product,
    matrices: Option<&Matrices>,
) -> Result<Vec<Launch>> {
    let loops = || product.axes.iter().copied().chain(&product.sum.axes);
    let mut packed: Vec<(&StridedAccess, usize)> = Vec::new();
    for operand in product.operands.iter().copied() {
        let Some(own) = loops().find(|axis| operand.runs_along(axis.var)) else { continue };
        // Its tiles are short along any loop but those of the instructions.
        let better = matrices.and_then(|matrices| {
            let terms = &product.sum.axes[matrices.terms];
            let long = [product.axes[matrices.rows], product.axes[matrices.columns], terms];
            operand.axis_of(terms.var).filter(|_| long.iter().all(|axis| axis.var != own.var))
        });
        if better.is_none() && own.is_in_vectors(survey.machine.vector_bytes / operand.bytes) {
            continue;
        }
        let is_plain = draft.plan.arrays[operand.array.0].is_read_only()
            && operand.subscripts.iter().all(|at| at.as_ref().and_then(Aff::as_var).is_some())
            && survey.accesses.iter().filter(|other| other.array == operand.array).count() == 1;
        let others =
            product.axes.iter().copied().filter(|axis: &&Axis| !operand.depends_on(axis.var));
        if !is_plain || points(others) < USES || own.typical < 32 {
            return Ok(Vec::new());
        }
        packed.extend(better.or(operand.fastest).map(|axis| (operand, axis)));
    }
    let mut launches = Vec::new();
    for (operand, last) in &packed {
        let (buffer, rank) = (draft.plan.arrays.len(), operand.subscripts.len());
        let name = draft.fresh_name(&format!("{}_packed", draft.plan.name(operand.array)));
        let options = vec![("space", "global".into()), ("name", (&name).into())];
        let users = draft.stages(&survey.statements);
        draft.prefetch(&users, &[operand.array], Some(Argument::list(0..rank)), options)?;
        let name = draft.plan.name(ArrayId(buffer)).to_owned();
        let slower = operand.order.iter().flatten().copied().filter(|axis| axis != last);
        draft.order_axes(&name, &Vec::from_iter(slower.chain([*last])))?;
        let lanes = survey.machine.vector_bytes / operand.bytes;
        draft.emit(
            "split_array_axis",
            vec![name.into(), (*last).into(), lanes.into()],
            Vec::new(),
        )?;
        launches.push(Launch::filling(&draft.plan, draft.filler(buffer), &survey.launch.host));
    }
    Ok(launches)
}

pub fn schedule(draft: &mut Draft, survey: &Survey, copy: &Launch) -> Result<()> {
    let copy = survey.of(&draft.plan, copy);
    if transposes::on_gpu(draft, &copy, 0)?.is_none() {
        spread::on_gpu(draft, &copy, 0)?;
    }
    Ok(())
}
