//! Bounds that the kernel computes: constraints that name temporaries, and when each is read.

use super::blocks::Frame;
use super::context::{Context, Reported};
use super::ranges::BoundRead;
use crate::analysis::{free_vars, loaded};
use crate::syntax::ast::{self, BinaryOp, ExprKind as Ast, Name};
use kernel_ir::{Aff, Assignment, Cond, Domain, Expr, Type, Var};
use std::ops::Range;

/// A constraint that holds only while the temporaries that it names are in scope.
#[derive(Clone)]
pub struct Late {
    constraint: ast::Expr,
    listed: Vec<Var>,
    /// The names in it that the kernel as a whole does not declare.
    pub names: Vec<String>,
    /// The indices in it.
    pub indices: Vec<Var>,
    /// What it adds to the domains' constraints now.
    pub added: Range<usize>,
}

fn conjuncts<'e>(constraint: &'e ast::Expr, found: &mut Vec<&'e ast::Expr>) {
    match &constraint.kind {
        Ast::Binary(BinaryOp::And | BinaryOp::BitAnd, parts) => {
            parts.iter().for_each(|part| conjuncts(part, found))
        }
        _ => found.push(constraint),
    }
}

fn names<'e>(expr: &'e ast::Expr, found: &mut Vec<&'e str>) {
    let parts: Vec<&ast::Expr> = match &expr.kind {
        Ast::Name(text) => return found.push(text),
        Ast::Element { array, subscripts, .. } => {
            found.push(&array.text);
            subscripts.iter().collect()
        }
        Ast::Call(_, args) => args.iter().collect(),
        Ast::Field(inner, _) | Ast::Negate(inner) | Ast::Not(inner) | Ast::Cast(inner, _) => {
            vec![inner]
        }
        Ast::Binary(_, parts) => parts.iter().collect(),
        Ast::If(parts) => parts.iter().collect(),
        Ast::Compare(groups, _) => groups.iter().flatten().collect(),
        _ => Vec::new(),
    };
    parts.into_iter().for_each(|part| names(part, found));
}

impl Context<'_> {
    /// Keeps for later the parts of a constraint that name temporaries, and gives the others.
    pub fn set_aside<'e>(
        &mut self,
        constraint: &'e ast::Expr,
        listed: &[Var],
    ) -> Vec<&'e ast::Expr> {
        let mut parts = Vec::new();
        conjuncts(constraint, &mut parts);
        parts.retain(|part| {
            let mut all = Vec::new();
            names(part, &mut all);
            let is_temporary = |name: &&&str| {
                self.global(name).is_none() && self.declared.temporaries.contains(**name)
            };
            let names =
                Vec::from_iter(all.iter().filter(is_temporary).map(|name| name.to_string()));
            let is_early = names.is_empty();
            if !is_early {
                let indices = listed.iter().filter(|index| all.contains(&self.name_of(**index)));
                let (constraint, listed) = ((*part).clone(), listed.to_vec());
                let late = Late {
                    constraint,
                    indices: indices.copied().collect(),
                    listed,
                    names,
                    added: 0..0,
                };
                self.declared.domains.late.push(late);
            }
            is_early
        });
        parts
    }

    /// Reads again the constraints that name temporaries which have just come or gone.
    pub fn rebind_bounds<'n>(&mut self, changed: impl Iterator<Item = &'n Name>) {
        let changed = Vec::from_iter(changed.map(|name| &name.text));
        for at in 0..self.declared.domains.late.len() {
            let Late { constraint, listed, names, indices, added } =
                self.declared.domains.late[at].clone();
            if !names.iter().any(|name| changed.contains(&name)) {
                continue;
            }
            for index in self.declared.domains.indices.values_mut() {
                index.constraints.retain(|at| !added.contains(at));
            }
            let first = self.declared.domains.constraints.len();
            if names.iter().all(|name| self.local(name).is_some()) {
                self.begin(constraint.span);
                match self.condition(&constraint) {
                    Ok(cond) => self.declared.domains.constrain(&cond, &listed),
                    Err(Reported) => self.declared.domains.break_all(&indices),
                }
            }
            self.declared.domains.late[at].added = first..self.declared.domains.constraints.len();
        }
    }

    /// A temporary that a bound of the index names, and that is not in scope.
    pub fn missing_bound(&self, index: Var) -> Option<&str> {
        let late = self.declared.domains.late.iter().filter(|late| late.indices.contains(&index));
        late.flat_map(|late| &late.names)
            .map(String::as_str)
            .find(|name| self.local(name).is_none())
    }

    fn any_source(&self, value: &Expr, test: impl Fn(&kernel_ir::Array) -> bool) -> bool {
        loaded([value]).into_iter().any(|id| test(self.program.array(id)))
    }

    /// The reads, of which those that may change no longer equal any other.
    pub fn lasting(&mut self, mut reads: Vec<BoundRead>) -> Vec<BoundRead> {
        for bound in &mut reads {
            let value = &self.declared.domains.reads[&bound.read].value;
            if self.any_source(value, |array| self.declared.assigned.contains(&*array.name)) {
                bound.read = self.fresh_like(bound.read);
            }
        }
        reads
    }

    /// Copies each of a statement's or a block's bounds that the kernel writes, as it starts.
    /// The copy never changes, and is 0 where an `if` round it fails or the sizes leave nothing to run.
    pub fn snapshot_bounds(&mut self, outer: &Frame, own: &mut Domain) {
        for at in 0..own.reads.len() {
            let value = own.reads[at].value.clone();
            if !self.any_source(&value, |array| !array.is_read_only()) {
                continue;
            }
            let (used, span) = (free_vars(&value, &self.program.sizes), value.span);
            let count = own.loops.iter().rposition(|each| used.contains(&each.var));
            let (kept, later) = own.loops.split_at(count.map_or(0, |last| last + 1));
            let is_read = |var| own.reads.iter().any(|read| read.var == var);
            let is_later = |var| later.iter().any(|each| each.var == var);
            let mut frame = outer.clone();
            let is_needed = |var| kept.iter().any(|each| each.set().any_var(|other| other == var));
            let is_unknown = |var| is_read(var) && !is_needed(var);
            let known = own.cond.conjuncts().iter().filter(|part| !part.any_var(is_unknown));
            let known = self.solver().project(&Cond::all(known.cloned()), &is_later);
            frame.domain.loops.extend_from_slice(kept);
            frame.domain.reads.extend(own.reads.iter().filter(|read| is_needed(read.var)).cloned());
            frame.domain.cond = frame.domain.cond & known.clone();
            let name = format!("{}_bound", self.name_of(own.reads[at].var));
            // The bound is read even where the loops inside are empty.
            let is_kept = |var| kept.iter().any(|each| each.var == var);
            let limits = known.conjuncts().iter().filter(|part| part.any_var(is_kept));
            let mut always = Frame { guards: Vec::new(), ..frame.clone() };
            always.domain.cond = outer.domain.cond.clone() & Cond::all(limits.cloned());
            let target = self.hidden_temporary(&name, Type::INDEX, &always, span);
            let store = |frame: &Frame, value| {
                frame.statement(
                    vec![Assignment { target: target.clone(), value, atomic: None }],
                    span,
                )
            };
            if !frame.guards.is_empty() || always.domain.cond != frame.domain.cond {
                self.program.statements.push(store(&always, Expr::index(Aff::ZERO, span)));
            }
            self.program.statements.push(store(&frame, value));
            own.reads[at].value = Expr::load(target, Type::INDEX);
        }
    }
}
