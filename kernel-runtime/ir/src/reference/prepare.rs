//! A program rearranged for evaluation: each rule once, and each constraint at its loop.

use super::Value;
use crate::{
    Access, Aff, ArrayId, Atom, Cond, Domain, Expr, ExprKind, Loop, Manner, Op, Program, ReduceOp,
    Reduction, RuleKey, RuleUse, Statement, Subscript, Type, Var,
};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

pub enum Term<'p> {
    Constant(Value),
    Index(Index<'p>),
    Holds(&'p Cond),
    Load(ArrayElement<'p>),
    /// With its result's type, and the floating-point operations that it counts as.
    Op(Op, Box<[Term<'p>]>, Type, u64),
    If(Box<[Term<'p>; 3]>),
    Reduce(Box<Reduce<'p>>),
    /// A position in what the user's operator is combining.
    Operand(usize),
    /// A position in [`Preparer::rules`], and the arguments.
    Rule(usize, Box<[Index<'p>]>),
}

pub struct Reduce<'p> {
    /// Counts the program's reductions.
    pub id: usize,
    pub op: ReduceOp,
    pub ty: Type,
    pub nest: Nest<'p>,
    /// One for each part of a term.
    pub terms: Vec<Term<'p>>,
    /// These two are empty but for the user's operator.
    pub identity: Vec<Term<'p>>,
    pub combined: Vec<Term<'p>>,
    pub running: Option<Running>,
}

/// A reduction with one end that moves while its terms stay: a prefix or a suffix.
pub struct Running {
    pub is_suffix: bool,
    /// What its terms depend on.
    pub vars: Vec<Var>,
    pub arrays: Vec<ArrayId>,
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
    pub id: usize,
    pub manner: Manner,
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
    pub reductions: usize,
    statements: usize,
}

impl<'p> Preparer<'p> {
    pub fn new(program: &'p Program, scalars: &'p [Value]) -> Self {
        let (known, rules) = (BTreeMap::new(), Vec::new());
        Preparer { program, scalars, known, rules, foreign: None, reductions: 0, statements: 0 }
    }

    pub fn instruction(&mut self, statement: &'p Statement) -> Instruction<'p> {
        let assignments = statement.work.assignments.iter();
        self.statements += 1;
        Instruction {
            id: self.statements - 1,
            manner: statement.work.manner,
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
            ExprKind::Op(Op::Operand(at), _) => Term::Operand((*at).into()),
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
            ExprKind::Reduce(reduction) => Term::Reduce(self.reduction(reduction, expr.ty).into()),
            ExprKind::Rule(rule) => {
                Term::Rule(self.rule(rule), rule.args.iter().map(index).collect())
            }
        }
    }

    fn reduction(&mut self, reduction: &'p Reduction, ty: Type) -> Reduce<'p> {
        let [identity, terms, combined] =
            reduction.parts().map(|list| list.iter().map(|part| self.term(part)).collect());
        let nest = self.nest(&reduction.domain);
        let running = self.running(reduction).filter(|_| nest.gates.iter().all(Vec::is_empty));
        self.reductions += 1;
        let (id, op) = (self.reductions - 1, reduction.op);
        Reduce { id, op, ty, nest, terms, identity, combined, running }
    }

    fn running(&self, reduction: &Reduction) -> Option<Running> {
        let [each] = &reduction.domain.loops[..] else { return None };
        let vars = RefCell::new(BTreeSet::new());
        reduction.body.clone().substitute(&|var| {
            vars.borrow_mut().extend((var != each.var).then_some(var));
            None
        });
        let vars = Vec::from_iter(vars.into_inner());
        let moves = [&each.start, &each.end].map(|limit| {
            let mut moves = false;
            limit.each_var(&mut |var| {
                moves |= !vars.contains(&var) && !self.program.sizes.contains(&var)
            });
            moves
        });
        let arrays = self.written_sources(&reduction.body);
        (moves[0] != moves[1]).then_some(Running { is_suffix: moves[0], vars, arrays })
    }

    /// The arrays that it reads and that the kernel may write.
    fn written_sources(&self, expr: &Expr) -> Vec<ArrayId> {
        let mut found = BTreeSet::new();
        expr.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind {
                found.insert(access.array);
            }
        });
        found.into_iter().filter(|id| !self.program.array(*id).is_read_only()).collect()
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
        let mut costly = rule.body.inlined_size() > COSTLY_SIZE;
        rule.body.walk(&mut |expr| costly |= matches!(expr.kind, ExprKind::Reduce(_)));
        let (body, depends_on) = (self.term(&rule.body), self.written_sources(&rule.body));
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
            // What the kernel writes is read as late as it can be.
            let is_limited = |each: &Loop| each.set().any_var(|var| var == read.var);
            let latest = domain.loops.iter().position(is_limited).unwrap_or(domain.loops.len());
            let depth =
                Cell::new(if self.written_sources(&read.value).is_empty() { 0 } else { latest });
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
