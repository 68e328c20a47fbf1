//! The nests that matrix instructions can run.

use super::{Leaf, Node, Role};
use kernel_ir::{
    Access, Cond, Expr, ExprKind, Loop, MatrixInstruction, Op, Span, Subscript, Tag, Type, Var,
};

#[derive(Clone, Debug)]
pub struct Matrix {
    /// The digits of the work item's number that run along the columns, and along the rows.
    pub lanes: [Var; 2],
    /// If teams are to make it, the digit that runs over a team's subgroups.
    pub member: Option<Var>,
    /// Whether `f32` products may use TF32.
    pub allows_tf32: bool,
    pub blame: Span,
}

/// Unrolled loops round one leaf, which adds products of a row's factor and a column's to its sums.
pub struct Tile<'t> {
    /// The outermost loop.
    pub terms: &'t Loop,
    /// The others, outermost first.
    pub rows: Vec<&'t Loop>,
    pub columns: Vec<&'t Loop>,
    /// Which terms there are. It is the same for all rows and columns.
    pub cond: Cond,
    pub leaf: &'t Leaf,
    /// For each sum: its target, the row's factor and the column's, in the instruction's operand type.
    pub products: Vec<(&'t Access, [&'t Expr; 2])>,
    /// The one for a single subgroup, which also stands in where a device has no teams.
    pub instruction: &'static MatrixInstruction,
}

fn mentions(expr: &Expr, var: Var) -> bool {
    let mut found = false;
    expr.walk(&mut |expr| {
        found |= match &expr.kind {
            ExprKind::Index(index) => index.mentions(var),
            ExprKind::Holds(cond) => cond.any_var(|other| other == var),
            ExprKind::Load(access) => {
                let places = access.subscripts.iter().chain(&access.cell);
                places.filter_map(Subscript::known).any(|index| index.mentions(var))
            }
            ExprKind::Reduce(_) | ExprKind::Rule(_) => true,
            _ => false,
        }
    });
    found
}

/// What a factor was before it was widened to the type of the sum.
pub fn narrow(factor: &Expr) -> &Expr {
    match &factor.kind {
        ExprKind::Op(Op::Cast, from)
            if from[0].ty.bytes() == 2 && from[0].ty.scalar().is_float() =>
        {
            &from[0]
        }
        _ => factor,
    }
}

impl<'t> Tile<'t> {
    /// The iterations of some of its loops.
    pub fn count(loops: &[&Loop]) -> i64 {
        let length = |each: &&Loop| each.end.as_constant().unwrap_or(0).max(0);
        loops.iter().map(length).fold(1, i64::saturating_mul)
    }

    /// An error completes "matrix instructions cannot run this:".
    pub fn of(matrix: &Matrix, mut body: &'t [Node]) -> Result<Tile<'t>, &'static str> {
        let (mut loops, mut cond) = (Vec::new(), Cond::TRUE);
        let leaf = loop {
            match body {
                [Node::Loop(each, _)] => loops.push(each),
                [Node::Guard(guard, _)] => cond = cond & guard.clone(),
                [Node::Version(..)] => {}
                [Node::Leaf(leaf)] => break leaf,
                _ => return Err("other work is inside its loop over terms"),
            }
            body = body[0].children();
        };
        let is_fixed = |each: &&Loop| each.tag != Tag::For && each.start.as_constant() == Some(0);
        let (Role::Accumulate { term }, [terms, inner @ ..]) = (&leaf.role, &loops[..]) else {
            return Err("it is no sum");
        };
        if !loops.iter().all(is_fixed) {
            return Err("its loops are not all unrolled from 0");
        }
        let [across, down] = matrix.lanes;
        let places = Vec::from_iter(inner.iter().map(|each| each.var).chain(matrix.lanes));
        if term.iter().any(|index| index.any_var(|var| places.contains(&var))) {
            return Err("another loop of its terms is inside this one");
        }
        if cond.any_var(|var| places.contains(&var)) {
            return Err("some of its rows or columns are left out");
        }

        let mut products = Vec::new();
        for each in &leaf.work.assignments {
            let ExprKind::Op(Op::Mul, factors) = &each.value.kind else {
                return Err("its term is no product");
            };
            let [a, b] = &factors[..] else { return Err("its term is no product of two") };
            let is_sorted =
                |[left, right]: &[&Expr; 2]| !mentions(left, across) && !mentions(right, down);
            let Some(pair) = [[a, b], [b, a]].into_iter().find(is_sorted) else {
                return Err("its term is not a factor of the row times a factor of the column");
            };
            let mut places = each.target.subscripts.iter().chain(&each.target.cell);
            if places.any(|place| place.known().is_none_or(|index| index.mentions(terms.var))) {
                return Err("its sums change with the term");
            }
            products.push((&each.target, pair.map(narrow)));
        }
        let moves = |side: usize, var| products.iter().any(|each| mentions(each.1[side], var));
        let (rows, columns): (Vec<&Loop>, Vec<&Loop>) =
            inner.iter().partition(|each| moves(0, each.var));
        if rows.iter().any(|each| moves(1, each.var)) {
            return Err("both factors move with one of a work item's own loops");
        }

        let has_types = |instruction: &MatrixInstruction| {
            let is = |ty: Type, part| matches!(ty, Type::Scalar(scalar) if scalar.real() == part);
            let all = leaf.work.assignments.iter().zip(&products).all(|(each, (_, [a, b]))| {
                let is_alike = a.ty.scalar().is_complex() == each.value.ty.scalar().is_complex();
                is(each.value.ty, instruction.sum)
                    && is(a.ty, instruction.operand)
                    && a.ty == b.ty
                    && is_alike
            });
            all && (matrix.allows_tf32 || !instruction.is_tf32) && !instruction.is_for_teams
        };
        let mut typed = MatrixInstruction::ALL.iter().filter(|each| has_types(each)).peekable();
        typed.peek().ok_or("none is for its types")?;
        let fits = |instruction: &&MatrixInstruction| {
            Tile::count(&rows) % instruction.halves == 0 && Tile::count(&columns) % 2 == 0
        };
        let count = Tile::count(&[terms]);
        let instruction = typed.filter(fits).min_by_key(|each| (-count).rem_euclid(each.terms));
        let instruction = instruction.ok_or("none divides its rows and columns")?;
        if count % instruction.terms != 0 {
            cond = cond & Cond::less(terms.var, count);
        }
        Ok(Tile { terms, rows, columns, cond, leaf, products, instruction })
    }
}
