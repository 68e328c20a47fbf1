//! A call, as the callee's statements in the caller's program.

use super::blocks::Nest;
use super::editor::{Editor, exprs_mut, targets, unused};
use super::values::constant;
use crate::solver::Solver;
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Domain, Expr, ExprKind, Op, Program, Rule, RuleKey,
    Statement, Subscript, Var,
};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An array with some of its subscripts fixed.
#[derive(Clone)]
pub struct Part {
    pub array: ArrayId,
    /// `None` for an axis that the callee runs over.
    pub subscripts: Vec<Option<Subscript>>,
}

/// What a callee's arguments stand for. The caller has checked their shapes and the assumptions.
pub struct Call<'a> {
    pub callee: &'a Program,
    /// For each of the callee's given sizes.
    pub sizes: BTreeMap<Var, Aff>,
    pub scalars: Vec<Expr>,
    /// For each of its arguments and outputs.
    pub parts: BTreeMap<ArrayId, Part>,
    /// Every loop of it is a block.
    pub nest: Nest,
}

impl Part {
    pub fn whole(array: ArrayId, rank: usize) -> Part {
        Part { array, subscripts: vec![None; rank] }
    }

    pub fn subscripts_at(&self, own: impl IntoIterator<Item = Subscript>) -> Vec<Subscript> {
        let mut own = own.into_iter();
        self.subscripts.iter().filter_map(|fixed| fixed.clone().or_else(|| own.next())).collect()
    }
}

struct Inliner<'a, 'e, 'p> {
    editor: &'e mut Editor<'p>,
    call: Call<'a>,
    /// By the numbers of the callee's variables.
    vars: Vec<Aff>,
    foreign: Vec<u32>,
    rule_names: BTreeMap<String, String>,
    /// With the caller's indices that each captures.
    rules: BTreeMap<RuleKey, (Arc<Rule>, Vec<Var>)>,
}

impl Editor<'_> {
    /// The statements that a call stands for. The first set the callee's outputs to zero.
    pub fn inline(&mut self, call: Call) -> Vec<Statement> {
        let (rule_names, rules) = Default::default();
        let (vars, foreign) = (Vec::new(), self.adopt_device_code(call.callee));
        let mut inliner = Inliner { editor: self, call, vars, foreign, rule_names, rules };
        inliner.map_vars();
        inliner.add_temporaries();
        inliner.statements()
    }

    /// The table here that has these contents.
    fn table(&mut self, like: &Array) -> ArrayId {
        let is_like = |own: &Array| {
            (own.kind, own.ty, &own.shape, &own.contents)
                == (like.kind, like.ty, &like.shape, &like.contents)
        };
        ArrayId(self.program.arrays.iter().position(is_like).unwrap_or_else(|| {
            let name = self.claim(&like.name);
            self.program.arrays.push(Array { name, span: self.span, ..like.clone() });
            self.program.arrays.len() - 1
        }))
    }

    /// The position that each of the callee's foreign functions has here.
    fn adopt_device_code(&mut self, callee: &Program) -> Vec<u32> {
        for new in &callee.preambles {
            let mut known = self.program.preambles.iter();
            if !known.any(|p| (&p.text, &p.only, &p.device) == (&new.text, &new.only, &new.device))
            {
                self.program.preambles.push(new.clone());
            }
        }
        let foreign = &mut self.program.foreign;
        let place = |new: &kernel_ir::Foreign| {
            let mut known = foreign.iter().map(|f| (&f.name, &f.params, f.result));
            let at = known.position(|known| known == (&new.name, &new.params, new.result));
            at.unwrap_or_else(|| {
                foreign.push(kernel_ir::Foreign { span: self.span, ..new.clone() });
                foreign.len() - 1
            }) as u32
        };
        callee.foreign.iter().map(place).collect()
    }

    /// The size that is the square root of `count`, rounded up.
    pub fn square_root(&mut self, count: Aff) -> Var {
        let program = &mut *self.program;
        if let Some((known, _)) = program.square_roots.iter().find(|root| root.1 == count) {
            return *known;
        }
        let text = format!("ceil(sqrt({}))", count.show(&program.vars));
        let name = self.claim("segment_length");
        let root = self.program.vars.fresh(name);
        self.program.vars.describe(root, text);
        self.program.sizes.push(root);
        self.program.square_roots.push((root, count));
        self.solver = Solver::new(self.program.facts());
        root
    }
}

impl Inliner<'_, '_, '_> {
    fn with(&self) -> impl Fn(Var) -> Option<Aff> {
        |var| Some(self.vars[var.0 as usize].clone())
    }

    fn var(&self, var: Var) -> Var {
        self.vars[var.0 as usize].as_var().expect("only a size stands for more than a variable")
    }

    /// Loops keep their names, but for those that a loop round the call has.
    fn map_vars(&mut self) {
        let (callee, editor) = (self.call.callee, &mut *self.editor);
        for (root, count) in &callee.square_roots {
            let count = count.substitute(&|var| self.call.sizes.get(&var).cloned());
            self.call.sizes.insert(*root, editor.square_root(count).into());
        }
        let outer = Vec::from_iter(self.call.nest.domain.vars().iter().map(|v| editor.name_of(*v)));
        let own = Vec::from_iter((0..callee.vars.count()).map(|var| callee.vars.name(Var(var))));
        let indices = Vec::from_iter(callee.statements.iter().flat_map(|each| each.domain.vars()));
        for (var, name) in (0..).map(Var).zip(&own) {
            if let Some(size) = self.call.sizes.get(&var) {
                self.vars.push(size.clone());
                continue;
            }
            let is_taken = |new: &str| {
                outer.iter().any(|other| other == new) || new != *name && own.contains(&new)
            };
            let new = unused(name, is_taken);
            let shared = indices.contains(&var).then(|| editor.index(&new, &[]));
            let shared = shared.filter(|index| !self.vars.contains(&Aff::from(*index)));
            let mapped = shared.unwrap_or_else(|| editor.program.vars.fresh(new));
            if callee.vars.shown(var) != *name {
                editor.program.vars.describe(mapped, callee.vars.shown(var).to_owned());
            }
            self.vars.push(mapped.into());
        }
    }

    fn add_temporaries(&mut self) {
        let (callee, nest) = (self.call.callee, &self.call.nest.domain);
        let outer = self.editor.extents(nest);
        let fixed =
            Vec::from_iter(nest.vars().into_iter().map(|v| Some(Subscript::Proved(v.into()))));
        for (id, array) in callee.array_ids().zip(&callee.arrays) {
            if array.kind == ArrayKind::Table {
                let table = self.editor.table(array);
                self.call.parts.insert(id, Part::whole(table, array.shape.len()));
            }
            let ArrayKind::Temporary { implicit } = array.kind else { continue };
            let own = array.shape.iter().map(|extent| extent.substitute(&self.with()));
            let shape = outer.iter().cloned().chain(own).collect();
            let new = self.editor.temporary(&array.name, array.ty, shape, outer.len() + implicit);
            let subscripts = [fixed.clone(), vec![None; array.shape.len()]].concat();
            self.call.parts.insert(id, Part { array: new, subscripts });
        }
    }

    fn statements(&mut self) -> Vec<Statement> {
        let (callee, first_block) = (self.call.callee, self.editor.blocks);
        let outputs = callee.array_ids().filter(|id| callee.array(*id).kind == ArrayKind::Output);
        let mut all = Vec::from_iter(outputs.map(|id| self.zeros(id)));
        for statement in &callee.statements {
            let mut own = statement.clone();
            self.domain(&mut own.domain);
            exprs_mut(&mut own).into_iter().for_each(|expr| self.expr(expr));
            own.work.assignments.iter_mut().for_each(|each| self.access(&mut each.target));
            let mut nest = self.call.nest.with(own.domain.loops, own.domain.cond);
            nest.domain.reads.extend(own.domain.reads);
            nest.blocks.extend(own.blocks.iter().map(|block| first_block + block));
            nest.guards.extend(own.work.guards);
            if statement.is_gbarrier() {
                nest.guards.clear();
            }
            self.editor.blocks = nest.blocks.iter().fold(self.editor.blocks, |n, b| n.max(b + 1));
            let mut inlined = nest.statement(own.work.assignments, self.editor.span);
            inlined.work.manner = own.work.manner;
            all.push(inlined);
        }
        all
    }

    /// Its loops are named like those of the output's first writer.
    fn zeros(&mut self, id: ArrayId) -> Statement {
        let (callee, span) = (self.call.callee, self.editor.span);
        let writer = callee.statements.iter().find(|each| targets(each).any(|own| own == id));
        let mut beside = self.call.nest.domain.vars();
        let mut ends = Vec::new();
        for (axis, extent) in callee.array(id).shape.iter().enumerate() {
            let like = writer.and_then(|writer| {
                let store = writer.work.assignments.iter().find(|each| each.target.array == id)?;
                let subscript = store.target.subscripts[axis].known()?;
                writer.domain.vars().into_iter().find(|var| subscript.mentions(*var))
            });
            let name =
                like.map_or(format!("axis_{axis}"), |var| self.editor.name_of(self.var(var)));
            beside.push(self.editor.index(&name, &beside));
            ends.push((beside[beside.len() - 1], extent.substitute(&self.with())));
        }
        let part = &self.call.parts[&id];
        let subscripts = part.subscripts_at(ends.iter().map(|end| Subscript::Proved(end.0.into())));
        let target = Access { subscripts, ..Access::new(part.array, [], span) };
        self.call.nest.with_box(ends).assign(target, constant(0.0, callee.array(id).ty, span))
    }

    /// All but the values of its reads.
    fn domain(&self, domain: &mut Domain) {
        let reads = std::mem::take(&mut domain.reads);
        domain.substitute(&self.with());
        domain.reads = reads;
        domain.loops.iter_mut().for_each(|each| each.var = self.var(each.var));
        domain.reads.iter_mut().for_each(|read| read.var = self.var(read.var));
    }

    /// All but its checked subscripts.
    fn access(&self, access: &mut Access) {
        let part = &self.call.parts[&access.array];
        let own = std::mem::take(&mut access.subscripts).into_iter().map(|each| match each {
            Subscript::Proved(aff) => Subscript::Proved(aff.substitute(&self.with())),
            checked => checked,
        });
        (access.subscripts, access.array) = (part.subscripts_at(own), part.array);
        access.span = self.editor.span;
    }

    fn expr(&mut self, expr: &mut Expr) {
        expr.span = self.editor.span;
        if let ExprKind::Rule(used) = &mut expr.kind {
            if !self.rules.contains_key(&used.key()) {
                let rule = self.rule(Rule::clone(&used.rule));
                self.rules.insert(used.key(), rule);
            }
            let (rule, captured) = self.rules[&used.key()].clone();
            used.args.iter_mut().for_each(|arg| *arg = arg.substitute(&self.with()));
            used.args.extend(captured.into_iter().map(Aff::from));
            used.rule = rule;
            return;
        }
        expr.children_mut().into_iter().for_each(|child| self.expr(child));
        match &mut expr.kind {
            ExprKind::Scalar(position) => *expr = self.call.scalars[*position].clone(),
            ExprKind::Load(access) => self.access(access),
            ExprKind::Op(Op::Foreign(position), _) => *position = self.foreign[*position as usize],
            ExprKind::Reduce(reduction) => {
                self.domain(&mut reduction.domain);
                reduction.origin.iter_mut().for_each(|at| *at = at.substitute(&self.with()));
            }
            ExprKind::Index(_) | ExprKind::Holds(_) => expr.substitute(&self.with()),
            _ => {}
        }
    }

    fn rule(&mut self, mut rule: Rule) -> (Arc<Rule>, Vec<Var>) {
        self.expr(&mut rule.body);
        rule.params.iter_mut().for_each(|param| *param = self.var(*param));
        let name = self.rule_names.entry(rule.name.clone());
        rule.name = name.or_insert_with(|| self.editor.claim(&rule.name)).clone();
        rule.id = None;
        let captured = self.editor.close(&mut rule);
        (rule.into(), captured)
    }
}
