//! The matrix instructions that a subgroup of 32 work items can run.
//!
//! Each stands for this nest, in which work item `4 * g + t` keeps `sum`:
//!
//! ```text
//! for k in 0..terms, h in 0..halves, c in 0..2:
//!     sum[2 * h + c] += left(g, h, k) * right(t, c, k)
//! ```
//!
//! With `k = pack * (t + 4 * q) + p`, that work item supplies `left(g, h, k)` as its operand
//! `pack * (halves * q + h) + p`, and `right(g / 2, g % 2, k)` as its operand `pack * q + p`.
//!
//! A team of four subgroups can run that nest for up to 32 tiles of columns in one instruction. It reads
//! both factors from local memory itself: subgroup `w` takes `left(g, h, k)` from row `16 * w + 8 * h + g`,
//! and tile `j` takes `right(t, c, k)` from column `8 * j + 2 * t + c`.

use crate::Scalar;

#[derive(Debug, PartialEq, Eq)]
pub struct MatrixInstruction {
    /// As PTX spells it, with `N` for a team's columns.
    pub name: &'static str,
    pub is_for_teams: bool,
    pub operand: Scalar,
    pub sum: Scalar,
    /// Whether it keeps only ten bits of each operand's fraction.
    pub is_tf32: bool,
    /// The rows that a work item has sums of.
    pub halves: i64,
    pub terms: i64,
    /// The first major compute capability of NVIDIA's that has it.
    pub generation: u32,
    /// Its multiply-adds in the time of a plain one in `f32`, in halves.
    pub half_speeds: i64,
}

const F64: MatrixInstruction = MatrixInstruction {
    name: "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64",
    is_for_teams: false,
    operand: Scalar::F64,
    sum: Scalar::F64,
    is_tf32: false,
    halves: 2,
    terms: 8,
    generation: 9,
    half_speeds: 2,
};

const F16: MatrixInstruction = MatrixInstruction {
    name: "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
    operand: Scalar::F16,
    sum: Scalar::F32,
    terms: 16,
    generation: 8,
    half_speeds: 20,
    ..F64
};

const F16_IN_TEAMS: MatrixInstruction = MatrixInstruction {
    name: "wgmma.mma_async.sync.aligned.m64nNk16.f32.f16.f16",
    is_for_teams: true,
    generation: 9,
    half_speeds: 32,
    ..F16
};

impl MatrixInstruction {
    /// A tile takes the first of those that fit it with the fewest idle terms.
    pub const ALL: &[MatrixInstruction] = &[
        F64,
        MatrixInstruction {
            name: "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64",
            terms: 4,
            ..F64
        },
        MatrixInstruction {
            name: "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64",
            halves: 1,
            terms: 4,
            generation: 8,
            half_speeds: 1,
            ..F64
        },
        F16,
        MatrixInstruction {
            name: "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
            operand: Scalar::BF16,
            ..F16
        },
        MatrixInstruction {
            name: "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
            operand: Scalar::F32,
            is_tf32: true,
            terms: 8,
            half_speeds: 10,
            ..F16
        },
        F16_IN_TEAMS,
        MatrixInstruction {
            name: "wgmma.mma_async.sync.aligned.m64nNk16.f32.bf16.bf16",
            operand: Scalar::BF16,
            ..F16_IN_TEAMS
        },
    ];

    /// The subgroups of a team, and the most columns of one of its instructions.
    pub const TEAM: i64 = 4;
    pub const TEAM_COLUMNS: i64 = 256;

    /// The work items that lie along a tile's columns, and along its rows.
    pub const LANES: [i64; 2] = [4, 8];

    /// The neighbouring terms that share one of a work item's registers.
    pub fn pack(&self) -> i64 {
        (4 / self.operand.bytes() as i64).max(1)
    }

    /// The terms of one row or column that each work item supplies.
    pub fn own_terms(&self) -> i64 {
        self.terms / Self::LANES[0]
    }
}
