//! Random inputs that suit the way a kernel uses them.

use kernel_ir::reference::{Value, integer_range};
use kernel_ir::{
    Access, ArrayId, Domain, Expr, ExprKind, Manner, Math, Op, Program, Scalar, Statement,
    Subscript, Type, Var,
};
use std::collections::{BTreeMap, BTreeSet};

/// The largest integer that is not used as a position.
const LARGEST: i64 = 9;

/// The same data for the same kernel and sizes.
#[derive(Debug)]
pub struct RandomData<'p> {
    program: &'p Program,
    sizes: &'p [i64],
    random: fastrand::Rng,
    /// The greatest value that keeps the subscripts computed from an integer array in bounds.
    greatest: BTreeMap<ArrayId, i64>,
    /// The arrays that bound loops, as the row starts of a sparse matrix do.
    ascending: BTreeSet<ArrayId>,
    /// Those that a `unique` store goes by, whose elements should differ.
    distinct: BTreeSet<ArrayId>,
    /// Whether the kernel has an operation that wants positive operands.
    positive: bool,
}

impl<'p> RandomData<'p> {
    /// `sizes` goes by the numbers of the program's variables.
    pub fn new(program: &'p Program, sizes: &'p [i64]) -> Self {
        let (greatest, ascending, distinct) = Default::default();
        let random = fastrand::Rng::with_seed(1);
        let mut data =
            RandomData { program, sizes, random, greatest, ascending, distinct, positive: false };
        // Backward, so that a temporary passes its limit on to what it is computed from.
        program.statements.iter().rev().for_each(|statement| data.statement(statement));
        data
    }

    /// The bytes of this many elements.
    pub fn array(&mut self, id: ArrayId, elements: usize) -> Vec<u8> {
        let ty = self.program.array(id).ty;
        let parts = elements * ty.bytes() / ty.scalar().real().bytes();
        let scalar = ty.scalar().real();
        let mut bytes = vec![0; parts * scalar.bytes()];
        let places = bytes.chunks_mut(scalar.bytes());
        if scalar.is_float() {
            for place in places {
                let unit = self.random.f64();
                let value = if self.positive { 0.05 + 0.9 * unit } else { 2.0 * unit - 1.0 };
                Value::Float(value).write(place, Type::Scalar(scalar));
            }
            return bytes;
        }
        let most = integer_range(scalar).1.min(i64::MAX.into()) as i64;
        let range = match self.greatest.get(&id) {
            Some(greatest) => 0..=(*greatest).clamp(0, most),
            None if scalar == Scalar::Bool => 0..=1,
            None if self.positive => 1..=LARGEST,
            None => (if scalar.is_signed() { -LARGEST } else { 0 })..=LARGEST,
        };
        let mut values: Vec<i64> = (0..parts).map(|_| self.random.i64(range.clone())).collect();
        if self.distinct.contains(&id) {
            values = range.cycle().take(parts).collect();
            self.random.shuffle(&mut values);
        }
        if self.ascending.contains(&id) {
            values.sort_unstable();
        }
        for (value, place) in values.into_iter().zip(places) {
            Value::Signed(value).write(place, Type::Scalar(scalar));
        }
        bytes
    }

    fn statement(&mut self, statement: &'p Statement) {
        let mut domains = vec![&statement.domain];
        let mut accesses: Vec<&Access> = Vec::new();
        for assignment in &statement.work.assignments {
            accesses.push(&assignment.target);
            let is_unique = matches!(statement.work.manner, Manner::Unique { .. });
            let is_place = self.distinct.contains(&assignment.target.array);
            let places = assignment.target.checked().into_iter().filter(|_| is_unique);
            self.distinct
                .extend(places.chain(is_place.then_some(&assignment.value)).filter_map(table));
            if let Some(&greatest) = self.greatest.get(&assignment.target.array) {
                self.limit(&assignment.value, greatest);
            }
        }
        let reads = statement.domain.reads.iter().map(|read| &read.value);
        for expr in statement.work.exprs().into_iter().chain(reads) {
            expr.walk(&mut |expr| match &expr.kind {
                ExprKind::Load(access) => accesses.push(access),
                ExprKind::Reduce(reduction) => domains.push(&reduction.domain),
                ExprKind::Op(op, operands) => self.positive |= wants_positive(*op, operands),
                _ => {}
            });
        }
        for access in accesses {
            let shape = &self.program.array(access.array).shape;
            for (subscript, extent) in access.subscripts.iter().zip(shape) {
                let Subscript::Checked(expr) = subscript else { continue };
                let extent = extent.eval(&|size| self.sizes[size.0 as usize]).unwrap_or(i64::MAX);
                self.limit(expr, extent - 1);
                if let Some(index) = subscript.known() {
                    for domain in &domains {
                        self.limit_loops(domain, &|var| index.mentions(var), extent);
                    }
                }
            }
        }
    }

    fn limit_loops(&mut self, domain: &Domain, subscripts: &dyn Fn(Var) -> bool, extent: i64) {
        if domain.loops.iter().any(|each| subscripts(each.var)) {
            for read in &domain.reads {
                let arrays = self.limit(&read.value, extent);
                self.ascending.extend(arrays);
            }
        }
    }

    /// Keeps the arrays that `expr` is computed from at or below `greatest`, and returns them.
    fn limit(&mut self, expr: &Expr, greatest: i64) -> BTreeSet<ArrayId> {
        let arrays = expr.fold(&mut |expr, mut parts: Vec<BTreeSet<ArrayId>>| match &expr.kind {
            ExprKind::Load(access) => BTreeSet::from([access.array]),
            ExprKind::If(_) => parts.drain(1..).flatten().collect(),
            _ => parts.into_iter().flatten().collect(),
        });
        for array in &arrays {
            let limit = self.greatest.entry(*array).or_insert(greatest);
            *limit = greatest.min(*limit);
        }
        arrays
    }
}

/// The array of which this is just an element.
fn table(expr: &Expr) -> Option<ArrayId> {
    match &expr.kind {
        ExprKind::Load(access) => Some(access.array),
        ExprKind::Op(Op::Cast, operands) => table(&operands[0]),
        ExprKind::Rule(used) => table(&used.body),
        _ => None,
    }
}

fn wants_positive(op: Op, operands: &[Expr]) -> bool {
    use Math::*;
    match op {
        Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor => {
            !matches!(operands[1].kind, ExprKind::Literal(_))
        }
        Op::BesselY | Op::Math(Sqrt | Rsqrt | Log | Log2 | Log10 | Pow | Tgamma | Lgamma) => true,
        _ => false,
    }
}
