//! The large, swizzled tiles of a contraction of halves. Teams of subgroups multiply them where there are any.

use super::axes::points;
use super::matrices::Matrices;
use super::products::{Product, RANK};
use super::survey::Survey;
use super::tiling::Tiling;
use kernel_ir::MatrixInstruction;

/// A team's rows. As many halves fill the widest panel of a swizzle.
const EDGE: i64 = 64;
/// Rows, columns and buffers. The first has a processor to itself, and the others share one.
const TILES: [[i64; 3]; 3] = [[128, 256, 4], [128, 128, 3], [64, 64, 3]];

/// From the largest tile that leaves no processor idle.
pub fn tiling(
    product: &Product,
    survey: &Survey,
    matrices: &Matrices,
    form: usize,
) -> Option<Tiling> {
    let Matrices { rows, columns, terms, instruction, .. } = *matrices;
    let (down, across, along) =
        (product.axes[rows], product.axes[columns], &product.sum.axes[terms]);
    let mut all = MatrixInstruction::ALL.iter();
    let applies = survey.machine.most_local_bytes > survey.machine.local_bytes
        && all.any(|each| each.is_for_teams && each.operand == instruction.operand)
        && matrices.has_plain_factors
        && along.typical >= 2 * EDGE
        && product.operands.iter().all(|operand| {
            [down, across, along].iter().any(|axis| operand.runs_along(axis.var))
                && operand.subscripts.iter().flatten().all(|index| index.terms().len() < 2)
        });
    let results = points(product.axes.iter().copied());
    let in_teams = survey.machine.has_teams;
    let fits = |[height, width, _]: &[i64; 3]| {
        let is_busy = results / (height * width) >= survey.machine.processors * 3 / 4;
        down.typical >= *height
            && across.typical >= *width
            && (is_busy || *width == EDGE)
            && (in_teams || *width == 2 * EDGE)
    };
    let [height, width, ring] = TILES.into_iter().filter(fits).nth(form).filter(|_| applies)?;
    let (mut shares, mut depths) = ([[1, 1]; RANK], [1; RANK]);
    let [lanes_across, lanes_down] = MatrixInstruction::LANES;
    // A team takes all the columns, and a subgroup a square.
    let own = if in_teams { width } else { EDGE };
    shares[rows] = [height / EDGE * lanes_down, EDGE / lanes_down];
    shares[columns] = [width / own * lanes_across, own / lanes_across];
    depths[terms] = EDGE;
    Some(Tiling { shares, depths, ring, in_teams, is_swizzled: true, ..Tiling::default() })
}
