//! The accesses of a statement, each with the conditions under which it happens.

use kernel_ir::{
    Access, Aff, Cond, DataRead, Expr, ExprKind, Loop, Manner, Op, Subscript, Var, Work,
};

#[derive(Clone, Debug)]
pub struct Site<'a> {
    pub access: &'a Access,
    pub writes: bool,
    pub atomic: Option<Op>,
    /// Present if it is in no order with its statement's other such accesses, where their instances
    /// agree on this many outer loops. It is then in order with everything else.
    pub unordered: Option<usize>,
    /// The loops of the reductions round it, outermost first.
    pub loops: Vec<&'a Loop>,
    /// The bounds that those reductions read from arrays.
    pub reads: Vec<&'a DataRead>,
    /// The sets of those reductions, and the affine conditions of the `if`s and guards round it.
    pub cond: Cond,
    /// Whether data also decides if it happens.
    pub conditional: bool,
}

impl Site<'_> {
    /// Its operation, if it is an atomic update whose old value nothing sees.
    pub fn update(&self) -> Option<Op> {
        self.atomic.filter(|_| self.unordered.is_none())
    }
}

#[derive(Clone)]
struct Surroundings<'a> {
    loops: Vec<&'a Loop>,
    reads: Vec<&'a DataRead>,
    cond: Cond,
    conditional: bool,
}

/// The loads of an expression whose rules are inlined.
pub fn sites(expr: &Expr) -> Vec<Site<'_>> {
    let mut found = Vec::new();
    Surroundings::TOP.collect(expr, &mut found);
    found
}

/// The loads, then the stores, of a statement whose rules are inlined.
pub fn work_sites(work: &Work) -> Vec<Site<'_>> {
    let mut found = Vec::new();
    let mut top = Surroundings::TOP;
    let mut in_guards = 0;
    for (position, expr) in work.exprs().into_iter().enumerate() {
        top.collect(expr, &mut found);
        if position < work.guards.len() {
            in_guards = found.len();
            top.cond = top.cond & implied(expr, true);
            top.conditional = true;
        }
    }
    for assignment in &work.assignments {
        found.push(Site {
            writes: true,
            atomic: assignment.atomic,
            ..top.site(&assignment.target)
        });
    }
    let stores = found.len() - work.assignments.len();
    match work.manner {
        Manner::Fetch { ordered } => found[stores].unordered = Some(ordered),
        // An instance that goes on to store an element is the only one to load it for that.
        Manner::Unique { ordered } => {
            let is_stored = |site: &&mut Site| {
                work.assignments.iter().any(|each| same_element(&each.target, site.access))
            };
            found[in_guards..]
                .iter_mut()
                .filter(is_stored)
                .for_each(|site| site.unordered = Some(ordered));
        }
        Manner::Plain | Manner::Exit => {}
    }
    found
}

/// The loads of the bounds that a domain reads from data.
pub fn bound_sites<'a>(reads: impl IntoIterator<Item = &'a DataRead>) -> Vec<Site<'a>> {
    reads.into_iter().flat_map(|read| sites(&read.value)).collect()
}

/// Whether two accesses of one instance are spelt alike, wherever they stand.
fn same_element(a: &Access, b: &Access) -> bool {
    let same = |pair: (&Subscript, &Subscript)| match pair {
        (Subscript::Checked(a), Subscript::Checked(b)) => same_value(a, b),
        (a, b) => a.known().is_some() && a.known() == b.known(),
    };
    a.array == b.array && a.subscripts.iter().zip(&b.subscripts).all(same)
}

fn same_value(a: &Expr, b: &Expr) -> bool {
    let all = |a: &[Expr], b: &[Expr]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
    };
    a.ty == b.ty
        && match (&a.kind, &b.kind) {
            (ExprKind::Load(a), ExprKind::Load(b)) => same_element(a, b),
            (ExprKind::Op(op, a), ExprKind::Op(other, b)) => op == other && all(a, b),
            (ExprKind::If(a), ExprKind::If(b)) => all(&**a, &**b),
            (a, b) => a == b,
        }
}

impl<'a> Surroundings<'a> {
    const TOP: Self =
        Surroundings { loops: Vec::new(), reads: Vec::new(), cond: Cond::TRUE, conditional: false };

    fn site(&self, access: &'a Access) -> Site<'a> {
        let Surroundings { loops, reads, cond, conditional } = self.clone();
        Site {
            access,
            writes: false,
            atomic: None,
            unordered: None,
            loops,
            reads,
            cond,
            conditional,
        }
    }

    fn collect(&self, expr: &'a Expr, found: &mut Vec<Site<'a>>) {
        match &expr.kind {
            ExprKind::If(parts) => {
                self.collect(&parts[0], found);
                for (arm, taken) in [(&parts[1], true), (&parts[2], false)] {
                    let mut inner = self.clone();
                    inner.cond = inner.cond & implied(&parts[0], taken);
                    inner.conditional |= !matches!(parts[0].kind, ExprKind::Holds(_));
                    inner.collect(arm, found);
                }
            }
            ExprKind::Reduce(reduction) => {
                reduction.domain.reads.iter().for_each(|read| self.collect(&read.value, found));
                let mut inner = self.clone();
                inner.loops.extend(&reduction.domain.loops);
                inner.reads.extend(&reduction.domain.reads);
                inner.cond = inner.cond & reduction.domain.set();
                inner.collect(&reduction.body, found);
            }
            ExprKind::Rule(_) => unreachable!("rules are inlined before their sites are listed"),
            kind => {
                expr.children().into_iter().for_each(|child| self.collect(child, found));
                if let ExprKind::Load(access) = kind {
                    found.push(self.site(access));
                }
            }
        }
    }
}

/// What the indices must satisfy for a test to come out as `outcome`.
pub fn implied(test: &Expr, outcome: bool) -> Cond {
    let [if_false, if_true] = outcomes(test);
    if outcome { if_true } else { if_false }
}

/// Nested tests would double the conditions at each level, so past this size one is forgotten.
const LARGEST_IMPLIED: usize = 256;

fn outcomes(test: &Expr) -> [Cond; 2] {
    match &test.kind {
        ExprKind::Holds(cond) => [!cond.clone(), cond.clone()],
        ExprKind::Literal(kernel_ir::Literal::Bool(value)) => [!*value, *value].map(Cond::constant),
        ExprKind::Op(Op::Not, operands) => {
            let [if_false, if_true] = outcomes(&operands[0]);
            [if_true, if_false]
        }
        ExprKind::If(parts) => {
            let [[skipped, taken], then, otherwise] = parts.each_ref().map(outcomes);
            [0, 1].map(|outcome| {
                let cond = (taken.clone() & then[outcome].clone())
                    | (skipped.clone() & otherwise[outcome].clone());
                let mut size = 0;
                cond.each_var(&mut |_| size += 1);
                if size > LARGEST_IMPLIED { Cond::TRUE } else { cond }
            })
        }
        _ => [Cond::TRUE, Cond::TRUE],
    }
}

/// Two sets of subscripts may name one element.
pub fn may_meet(
    first: &[Option<Aff>],
    second: &[Option<Aff>],
    prime: &dyn Fn(Var) -> Option<Aff>,
) -> Cond {
    let known = first.iter().zip(second).filter_map(|(a, b)| Some((a.as_ref()?, b.as_ref()?)));
    Cond::all(known.map(|(a, b)| Cond::equal(a, b.substitute(prime))))
}
