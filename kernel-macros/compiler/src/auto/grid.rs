//! Shares out the axes of groups.

use super::axes::Axis;
use kernel_ir::Tag;
use kernel_ir::spec::GROUP_AXES;

/// How many tiles of this length the loop has at its typical length.
pub fn tiles(axis: &Axis, length: i64) -> i64 {
    (axis.typical - 1) / length + 1
}

/// The tag of the outer loop of each axis, given from the fastest in memory with its tile's length.
/// Those with the most tiles get groups. Any others stay sequential, and so do short ones that
/// are not needed for `wanted` groups.
pub fn outer_tags(axes: &[(&Axis, i64)], wanted: i64) -> Vec<Tag> {
    let has_outer = |at: &usize| axes[*at].0.extent.is_none_or(|extent| extent > axes[*at].1);
    let mut chosen = Vec::from_iter((0..axes.len()).filter(has_outer));
    chosen.sort_by_key(|at| (axes[*at].0.extent.is_some(), -tiles(axes[*at].0, axes[*at].1)));
    let mut groups = 1i64;
    chosen.retain(|at| {
        let (axis, length) = axes[*at];
        let is_needed = groups < wanted || length > 1 || super::axes::is_long(axis.extent);
        groups = groups.saturating_mul(tiles(axis, length));
        is_needed
    });
    chosen.truncate(GROUP_AXES.into());
    chosen.sort_unstable();
    let tag = |at| chosen.iter().position(|own| *own == at).map(|axis| Tag::Group(axis as u8));
    (0..axes.len()).map(|at| tag(at).unwrap_or(Tag::For)).collect()
}
