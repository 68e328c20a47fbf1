//! Bounds that are read from data, and what keeps a corrupt one from running a loop for hours.
//!
//! A loop that would take a subscript far outside its array is a fault, and does not run. Where
//! only running it can tell, it ends at that subscript.

use super::indices::Range;
use super::state::Lowering;
use super::terms::Term;
use crate::analysis::{Site, sites, work_sites};
use crate::code::{Expr, Stmt, SymbolKind, Ty};
use crate::tree::{Node, Role};
use kernel_ir::{
    Aff, ArrayId, Bound, Cond, DataRead, ExprKind, Limit, Loop, Op, Reduction, Scalar, Subscript,
    Var,
};

/// What a loop holds.
#[derive(Clone, Copy)]
pub enum Inside<'t> {
    /// With the size of the group.
    Nodes(&'t [Node], &'t Bound),
    /// The rest of the reduction that it belongs to.
    Terms(&'t Reduction),
}

/// The way from a loop to a leaf or a term inside it.
#[derive(Clone)]
struct Descent<'t> {
    cond: Cond,
    /// Those that it binds, the loop's own first.
    vars: Vec<Var>,
    reads: Vec<Var>,
    sites: Vec<Site<'t>>,
}

impl<'t> Descent<'t> {
    fn enter(&mut self, cond: Cond, vars: impl IntoIterator<Item = Var>) {
        self.cond = self.cond.clone() & cond;
        self.vars.extend(vars);
    }

    fn all(each: &Loop, inside: Inside<'t>) -> Vec<Descent<'t>> {
        let (vars, mut found) = (vec![each.var], Vec::new());
        let mut top = Descent { cond: each.set(), vars, reads: Vec::new(), sites: Vec::new() };
        match inside {
            Inside::Nodes(nodes, items) => top.follow(nodes, items, &mut found),
            Inside::Terms(Reduction { domain, body, .. }) => {
                let rest = domain.loops.iter().skip_while(|other| other.var != each.var).skip(1);
                rest.for_each(|inner| top.enter(inner.set(), [inner.var]));
                top.enter(domain.cond.clone(), []);
                found.push(Descent { sites: sites(body), ..top });
            }
        }
        found
    }

    fn follow(&self, nodes: &'t [Node], items: &Bound, found: &mut Vec<Descent<'t>>) {
        for node in nodes {
            let mut inner = self.clone();
            match node {
                Node::Loop(each, _) => inner.enter(each.set(), [each.var]),
                Node::Items(map, _) => {
                    inner.enter(map.set() & items.above(&map.item()), map.vars())
                }
                Node::Guard(cond, _) => inner.enter(cond.clone(), []),
                Node::Read(read, _) => inner.reads.push(read.var),
                Node::Version(..) | Node::Matrix(..) | Node::Pipeline(..) => {}
                Node::Barrier(_) | Node::Exchange(_) => {}
                Node::Leaf(leaf) => {
                    let runs = !matches!(leaf.role, Role::Start);
                    let sites = if runs { work_sites(&leaf.work) } else { Vec::new() };
                    found.push(Descent { sites, ..self.clone() });
                }
            }
            inner.follow(node.children(), items, found);
        }
    }
}

impl Lowering<'_> {
    /// Binds a variable to data, which can be anything that its type holds.
    pub(super) fn bind_read(&mut self, var: Var, term: &Term) {
        let mut source = term.expr;
        if let ExprKind::Op(Op::Cast, operands) = &source.kind {
            source = &operands[0];
        }
        let (name, scalar) = (self.tree.vars.name(var), source.ty.scalar());
        let mut value = self.value(term);
        let range = match scalar.bytes() as u32 * 8 {
            bits @ ..=32 if scalar.is_signed() => Range::between(-1 << (bits - 1), 1 << (bits - 1)),
            bits @ ..=32 if scalar.is_unsigned() => Range::between(0, 1 << bits),
            _ => {
                let limit = DataRead::LIMIT;
                let read = self.named("bound", value);
                let clamped = read.clone().binary(Op::Max, Expr::long(-limit));
                let clamped = self.named("clamped", clamped.binary(Op::Min, Expr::long(limit)));
                let fits = clamped.clone().compare(Op::Eq, read);
                self.fault_unless(fits.clone(), DataRead::beyond_limit(name));
                value = Expr::select(fits, clamped, Expr::long(0));
                Range::between(-limit, limit)
            }
        };
        let id = self.emit_let(name, value.into_index());
        self.indices.bind(var, id, Range { from_data: true, ..range });
    }

    /// As [`each`](Self::each), for a loop whose limits may come from data.
    pub(super) fn each_unless_overrun(
        &mut self,
        each: &Loop,
        inside: Inside,
        write: &mut dyn FnMut(&mut Self),
    ) {
        if !self.may_run_away(each) {
            return self.each(each, write);
        }
        let descents = Descent::all(each, inside);
        if !descents.iter().flat_map(|each| &each.sites).any(|site| site.access.is_checked()) {
            return self.each(each, write);
        }
        let foreseen = Limit::catch(|| {
            (self.has_work(&descents), self.overruns(&descents, DataRead::OVERRUN))
        });
        let (has_work, overruns) = foreseen.unwrap_or((Cond::TRUE, Vec::new()));
        // Work items that wait for each other cannot leave a loop one by one.
        let waits =
            matches!(inside, Inside::Nodes(nodes, _) if nodes.iter().any(Node::holds_barrier));
        self.guarded(has_work, |this| {
            if overruns.is_empty() && !waits {
                return this.each_until_overrun(each, write);
            }
            let (mut body, ()) = this.scope(|this| this.each(each, write));
            for (array, overrun) in overruns.iter().rev() {
                let (test, clause) = (this.test(overrun), this.out_of_bounds(*array));
                let ends = [this.fault(clause)].into_iter().chain(this.end_outer_loops());
                body = vec![Stmt::If(test, ends.collect(), body)];
            }
            match this.stays_inside(&descents, inside) {
                Some(cond) => {
                    let unchecked = this.assuming(&cond, |this| this.each(each, write));
                    let test = this.test(&cond);
                    this.out.push(Stmt::If(test, unchecked, body));
                }
                None => this.out.append(&mut body),
            }
        });
    }

    /// When a CPU's sum can do without the checks of subscripts that follow its index.
    fn stays_inside(&self, descents: &[Descent], inside: Inside) -> Option<Cond> {
        if !self.module.for_cpu || !matches!(inside, Inside::Terms(_)) {
            return None;
        }
        let leaves = Limit::catch(|| self.overruns(descents, 0)).ok()?;
        (!leaves.is_empty()).then(|| !Cond::any(leaves.into_iter().map(|each| each.1)))
    }

    pub(super) fn may_run_away(&self, each: &Loop) -> bool {
        if each.start.as_constant().is_some() && each.end.as_constant().is_some() {
            return false;
        }
        let [start, end] = [&each.start, &each.end].map(|end| self.indices.resolve_bound(end));
        let Range { least, greatest, from_data } = self.indices.loop_range(&start, &end);
        let reach = greatest.zip(least).and_then(|(greatest, least)| greatest.checked_sub(least));
        from_data && reach.is_none_or(|reach| reach > DataRead::OVERRUN)
    }

    /// False for a work item that a ragged tile leaves idle in every iteration: it meets no check.
    fn has_work(&self, descents: &[Descent]) -> Cond {
        let possible = descents.iter().map(|Descent { cond, vars, reads, .. }| {
            let varies = |var| var == vars[0] || reads.contains(&var);
            let steady = cond.conjuncts().iter().filter(|part| !part.any_var(varies));
            self.solver.project(&Cond::all(steady.cloned()), &|var| vars.contains(&var))
        });
        self.solver.simplify(&self.indices.resolve_cond(&Cond::any(possible)), &self.context())
    }

    /// The conditions under which the loop is certain to overrun an array by this much, resolved.
    fn overruns(&self, descents: &[Descent], margin: i64) -> Vec<(ArrayId, Cond)> {
        let (mut asked, mut found) = (Vec::new(), Vec::<(ArrayId, Cond)>::new());
        for Descent { cond, vars, sites, .. } in descents.iter().filter(|d| d.reads.is_empty()) {
            for site in sites.iter().filter(|site| !site.conditional && site.reads.is_empty()) {
                let (array, subscripts) = (site.access.array, &site.access.subscripts);
                let axes = subscripts.iter().zip(&self.tree.arrays[array.0].shape);
                let far = axes.filter_map(|(subscript, extent)| {
                    let is_checked = matches!(subscript, Subscript::Checked(_));
                    let at = subscript.known().filter(|at| is_checked && at.mentions(vars[0]))?;
                    let past = extent.at_most(&(at.clone() - margin));
                    Some(Cond::less(at, -margin) | past)
                });
                let set = Cond::all([cond.clone(), site.cond.clone(), Cond::any(far)]);
                if set.is_false() || asked.contains(&set) {
                    continue;
                }
                let inner = |var| vars.contains(&var) || site.loops.iter().any(|l| l.var == var);
                let overrun = self.indices.resolve_cond(&self.solver.project(&set, &inner));
                if !overrun.is_false() && found.iter().all(|other| other.1 != overrun) {
                    found.push((array, overrun));
                }
                asked.push(set);
            }
        }
        found
    }

    /// The loop, ended by the first subscript that is far out of bounds.
    fn each_until_overrun(&mut self, each: &Loop, write: &mut dyn FnMut(&mut Self)) {
        let flag = self.module.add("overran", Ty::BOOL, SymbolKind::Variable);
        self.frame.overran.push(flag);
        let (mut body, ()) = self.scope(|this| this.each(each, write));
        self.frame.overran.pop();
        let sets = |stmt: &Stmt| matches!(stmt, Stmt::Assign(id, _) if *id == flag);
        if body.iter().any(|stmt| stmt.any(&sets)) {
            self.out.push(Stmt::Declare(flag, Some(Expr::bool(false))));
            if let [Stmt::For(each)] = &mut body[..] {
                each.until = Some(flag);
            }
        }
        self.out.append(&mut body);
    }

    fn end_outer_loops(&self) -> Vec<Stmt> {
        self.frame.overran.iter().map(|flag| Stmt::Assign(*flag, Expr::bool(true))).collect()
    }

    /// Ends the loops round a subscript that has failed its check, if it is far out of bounds.
    pub(super) fn note_overrun(&mut self, term: &Term, valid: &Expr, extent: &Bound) {
        // One bad entry of a gather's table says nothing about the bound.
        let follows_bound = |aff: &Aff| self.indices.follows_data(&self.indices.resolve(aff));
        if self.frame.overran.is_empty()
            || term.expr.loads() && !term.expr.steps_with(&follows_bound)
        {
            return;
        }
        self.emit_if(Expr::op(Op::Not, [valid.clone()], Ty::BOOL), |this| {
            let (at, end) = (this.value(term), this.bound(extent).cast(Scalar::I64));
            let at = this.named("subscript", at);
            let before = at.clone().compare(Op::Lt, Expr::long(-DataRead::OVERRUN));
            let past = end.compare(Op::Le, at.binary(Op::Sub, Expr::long(DataRead::OVERRUN)));
            this.out.push(Stmt::If(before.or(past), this.end_outer_loops(), Vec::new()));
        });
    }
}
