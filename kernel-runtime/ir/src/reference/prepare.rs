//! A program rearranged for evaluation: each rule once, and each constraint at its loop.

use super::Value;
use crate::{
    Access, Aff, ArrayId, Atom, Cond, Domain, Expr, ExprKind, Loop, Op, Program, ReduceOp, RuleKey,
    RuleUse, Statement, Subscript, Type, Var,
};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

pub enum Term<'p> {
    Constant(Value),
    Index(Index<'p>),
    Holds(&'p Cond),
    Load(ArrayElement<'p>),
    /// With its result's type, and the floating-point operations that it counts as.
    Op(Op, Box<[Term<'p>]>, Type, u64),
    If(Box<[Term<'p>; 3]>),
    Reduce(ReduceOp, Nest<'p>, Box<Term<'p>>, Type),
    /// A position in [`Preparer::rules`], and the arguments.
    Rule(usize, Box<[Index<'p>]>),
}

/// Nearly every subscript is a variable plus a constant, which is quick even unoptimised.
pub enum Index<'p> {
    Constant(i64),
    Shifted(usize, i64),
    General(&'p Aff),
}

pub struct ArrayElement<'p> {
    pub array: ArrayId,
    pub coordinates: Box<[Coordinate<'p>]>,
}

pub enum Coordinate<'p> {
    Proved(Index<'p>),
    Checked { term: Term<'p>, can_overrun: bool },
}

/// The operations, with nested rules written out, past which a rule is costly.
const COSTLY_SIZE: usize = 100;

pub struct Rule<'p> {
    pub params: &'p [Var],
    pub body: Term<'p>,
    /// Whether it holds a reduction or many operations, which makes its values worth remembering.
    pub costly: bool,
    /// The arrays that it reads and that the kernel may write.
    pub depends_on: Vec<ArrayId>,
}

pub struct Nest<'p> {
    pub loops: &'p [Loop],
    /// What happens once `n` loops are entered, for `n` from 0 to all of them.
    pub gates: Vec<Vec<Gate<'p>>>,
}

pub enum Gate<'p> {
    Test(&'p Cond),
    Read(Var, Term<'p>),
}

pub struct Instruction<'p> {
    pub blocks: &'p [u32],
    pub nest: Nest<'p>,
    pub guards: Vec<Term<'p>>,
    pub stores: Vec<(ArrayElement<'p>, Option<Update>, Term<'p>)>,
}

/// An atomic operation, and the type that it is computed in.
type Update = (Op, Type);

pub struct Preparer<'p> {
    program: &'p Program,
    scalars: &'p [Value],
    known: BTreeMap<RuleKey, usize>,
    pub rules: Vec<Rule<'p>>,
    /// A foreign function that the program calls.
    pub foreign: Option<usize>,
}

impl<'p> Preparer<'p> {
    pub fn new(program: &'p Program, scalars: &'p [Value]) -> Self {
        Preparer { program, scalars, known: BTreeMap::new(), rules: Vec::new(), foreign: None }
    }

    pub fn instruction(&mut self, statement: &'p Statement) -> Instruction<'p> {
        let assignments = statement.work.assignments.iter();
        Instruction {
            stores: assignments
                .map(|each| {
                    let update = each.atomic.map(|op| (op, each.value.ty));
                    (self.element(&each.target), update, self.term(&each.value))
                })
                .collect(),
            guards: statement.work.guards.iter().map(|guard| self.term(guard)).collect(),
            nest: self.nest(&statement.domain),
            blocks: &statement.blocks,
        }
    }

    fn term(&mut self, expr: &'p Expr) -> Term<'p> {
        match &expr.kind {
            ExprKind::Literal(literal) => Term::Constant(Value::literal(*literal, expr.ty)),
            ExprKind::Scalar(position) => Term::Constant(self.scalars[*position].clone()),
            ExprKind::Index(aff) => Term::Index(index(aff)),
            ExprKind::Holds(cond) => Term::Holds(cond),
            ExprKind::Load(access) => Term::Load(self.element(access)),
            ExprKind::Op(op, operands) => {
                if let Op::Foreign(function) = op {
                    self.foreign = Some(*function as usize);
                }
                Term::Op(
                    *op,
                    operands.iter().map(|each| self.term(each)).collect(),
                    expr.ty,
                    op.flops(expr.ty),
                )
            }
            ExprKind::If(parts) => Term::If(Box::new(parts.each_ref().map(|part| self.term(part)))),
            ExprKind::Reduce(reduction) => {
                let body = Box::new(self.term(&reduction.body));
                Term::Reduce(reduction.op, self.nest(&reduction.domain), body, expr.ty)
            }
            ExprKind::Rule(rule) => {
                Term::Rule(self.rule(rule), rule.args.iter().map(index).collect())
            }
        }
    }

    fn element(&mut self, access: &'p Access) -> ArrayElement<'p> {
        let coordinates = access.subscripts.iter().map(|subscript| match subscript {
            Subscript::Proved(aff) => Coordinate::Proved(index(aff)),
            Subscript::Checked(expr) => {
                let can_overrun = !expr.loads() || expr.steps_with(&|aff| aff.any_var(|_| true));
                Coordinate::Checked { term: self.term(expr), can_overrun }
            }
        });
        ArrayElement { array: access.array, coordinates: coordinates.collect() }
    }

    fn rule(&mut self, rule: &'p RuleUse) -> usize {
        if let Some(known) = self.known.get(&rule.key()) {
            return *known;
        }
        let (mut costly, mut depends_on) =
            (rule.body.inlined_size() > COSTLY_SIZE, BTreeSet::new());
        rule.body.walk(&mut |expr| match &expr.kind {
            ExprKind::Reduce(_) => costly = true,
            ExprKind::Load(access) if !self.program.array(access.array).is_read_only() => {
                depends_on.insert(access.array);
            }
            _ => {}
        });
        let (body, depends_on) = (self.term(&rule.body), Vec::from_iter(depends_on));
        self.rules.push(Rule { params: &rule.params, body, costly, depends_on });
        self.known.insert(rule.key(), self.rules.len() - 1);
        self.rules.len() - 1
    }

    fn nest(&mut self, domain: &'p Domain) -> Nest<'p> {
        // When each variable gets its value: after how many loops, and after how many reads.
        let mut ready: BTreeMap<Var, (usize, usize)> =
            domain.loops.iter().enumerate().map(|(at, each)| (each.var, (at + 1, 0))).collect();
        let mut gates = Vec::new();
        for (at, read) in domain.reads.iter().enumerate() {
            let depth = Cell::new(0);
            read.value.clone().substitute(&|var| {
                depth.set(depth.get().max(ready.get(&var).map_or(0, |when| when.0)));
                None
            });
            ready.insert(read.var, (depth.get(), at + 1));
            gates.push(((depth.get(), at + 1), Gate::Read(read.var, self.term(&read.value))));
        }
        let limits = Cond::all(domain.loops.iter().map(Loop::set));
        for cond in domain.cond.conjuncts().iter().filter(|c| !limits.conjuncts().contains(c)) {
            let mut when = (0, 0);
            cond.each_var(&mut |var| when = when.max(ready.get(&var).copied().unwrap_or_default()));
            gates.push((when, Gate::Test(cond)));
        }
        gates.sort_by_key(|gate| gate.0);
        let mut nest = Nest { loops: &domain.loops, gates: Vec::new() };
        nest.gates.resize_with(domain.loops.len() + 1, Vec::new);
        for ((depth, _), gate) in gates {
            nest.gates[depth].push(gate);
        }
        nest
    }
}

fn index(aff: &Aff) -> Index<'_> {
    match aff.terms() {
        [] => Index::Constant(aff.constant),
        [(Atom::Var(var), 1)] => Index::Shifted(var.0 as usize, aff.constant),
        _ => Index::General(aff),
    }
}
