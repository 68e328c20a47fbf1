//! Fusion: a temporary that is a function of its subscripts becomes a rule, which a schedule can
//! compute where it is used, or once for each tile.

use super::blocks::is_exit;
use super::editor::{Editor, SHORT, exprs_mut, is_long, renaming, sources, writes};
use super::values::{has_reduction, loaded, size};
use kernel_ir::{Aff, ArrayId, ArrayKind, Expr, ExprKind, Program, Rule, RuleUse, Statement, Var};
use std::sync::Arc;

/// A value with no more operations than this takes the place of its loads, and gets no rule.
const TRIVIAL: usize = 1;

/// An intermediate that it may pay to fuse.
#[derive(Clone)]
pub struct Fusible {
    pub name: String,
    /// Roughly how many operations fusing it would repeat for each element.
    pub repeated: usize,
}

/// A load of the temporary.
struct Use {
    statement: usize,
    point: Option<Vec<Aff>>,
    in_rule: bool,
    /// The loops of the reductions round it.
    terms: Vec<Var>,
}

/// Turns the temporaries of this name into a rule, or says why not.
pub fn fuse(program: &mut Program, name: &str) -> Result<(), String> {
    let named = |id: &ArrayId| program.array(*id).name == name && program.array(*id).is_temporary();
    let arrays = Vec::from_iter(program.array_ids().filter(named));
    if arrays.is_empty() {
        return Err("no temporary has that name".into());
    }
    let span = program.span;
    let mut editor = Editor::new(program, span);
    for array in arrays {
        editor.merge_writers(&|other| other == array, true);
        editor.fuse(array)?;
    }
    editor.name_reductions_apart();
    program.tabulate_rules();
    Ok(())
}

/// The intermediates that can be fused, in an order in which any of them can be left out.
pub fn fusible(program: &Program) -> Vec<Fusible> {
    let first_writer = |id: &ArrayId| program.statements.iter().position(|each| writes(each, *id));
    let is_intermediate = |id: &ArrayId| {
        let array = program.array(*id);
        let namesakes = program.arrays.iter().filter(|other| other.name == array.name).count();
        array.is_temporary() && namesakes == 1 && program.intermediates.contains(&array.name)
    };
    let mut arrays = Vec::from_iter(program.array_ids().filter(is_intermediate));
    if arrays.is_empty() {
        return Vec::new();
    }
    arrays.sort_by_key(first_writer);
    let (mut found, mut copy) = (Vec::new(), program.clone());
    let mut editor = Editor::new(&mut copy, program.span);
    for array in arrays.into_iter().rev() {
        let before = editor.program.statements.clone();
        editor.merge_writers(&|other| other == array, true);
        match editor.repeated(array).filter(|_| editor.fuse(array).is_ok()) {
            Some(repeated) => {
                found.push(Fusible { name: program.array(array).name.clone(), repeated })
            }
            None => editor.program.statements = before,
        }
    }
    found
}

fn uses(statements: &[Statement], array: ArrayId) -> Vec<Use> {
    fn visit(expr: &Expr, array: ArrayId, statement: usize, terms: &[Var], found: &mut Vec<Use>) {
        let mut add = |expr: &Expr, in_rule| match &expr.kind {
            ExprKind::Load(access) if access.array == array => {
                let point = access.point().filter(|_| !access.is_checked());
                found.push(Use { statement, point, in_rule, terms: terms.to_vec() });
            }
            _ => {}
        };
        let inner = match &expr.kind {
            ExprKind::Rule(_) => return expr.walk(&mut |expr| add(expr, true)),
            ExprKind::Reduce(reduction) => [terms, &reduction.domain.vars()].concat(),
            _ => terms.to_vec(),
        };
        add(expr, false);
        expr.children().into_iter().for_each(|child| visit(child, array, statement, &inner, found));
    }
    let mut found = Vec::new();
    for (at, statement) in statements.iter().enumerate() {
        for expr in super::editor::exprs(statement) {
            visit(expr, array, at, &[], &mut found);
        }
    }
    found
}

impl Editor<'_> {
    /// `None` where it is plainly better stored.
    fn repeated(&self, array: ArrayId) -> Option<usize> {
        let statements = &self.program.statements;
        let writer = statements.iter().find(|each| writes(each, array))?;
        let (store, uses) = (writer.work.assignments.first()?, uses(statements, array));
        if size(&store.value) <= TRIVIAL {
            return Some(0);
        }
        let is_once = |used: &Use| {
            let loops =
                statements[used.statement].domain.vars().into_iter().chain(used.terms.clone());
            let point = used.point.as_deref().unwrap_or_default();
            let has = |var: Var| point.iter().any(|at| at.mentions(var) && at.terms().len() == 1);
            !used.in_rule && Vec::from_iter(loops).into_iter().all(has)
        };
        let is_in_register = |used: &Use| {
            !used.in_rule
                && used.point == store.target.point()
                && statements[used.statement].domain.vars() == writer.domain.vars()
        };
        let is_heavy = has_reduction(&store.value, is_long);
        match &uses[..] {
            [only] if is_once(only) && (!is_heavy || only.terms.is_empty()) => Some(0),
            _ if is_heavy || uses.iter().all(is_in_register) => None,
            _ => Some(store.value.inlined_size().saturating_mul(uses.len())),
        }
    }

    fn fuse(&mut self, array: ArrayId) -> Result<(), String> {
        let mut statements = self.program.statements.clone();
        let writers =
            Vec::from_iter((0..statements.len()).filter(|at| writes(&statements[*at], array)));
        let [at] = writers[..] else { return Err("it is assigned again".into()) };
        let (writer, uses) = (statements[at].clone(), uses(&statements, array));
        if is_exit(&writer) {
            return Err("it ends a loop".into());
        }
        let [store] = &writer.work.assignments[..] else {
            return Err("its statement assigns other values too".into());
        };
        if uses.iter().any(|used| used.point.is_none()) {
            return Err("it is read at a subscript that data decides".into());
        }
        if statements
            .iter()
            .any(|each| loaded(each.domain.reads.iter().map(|r| &r.value)).contains(&array))
        {
            return Err("it is a bound of a loop".into());
        }
        let rule = self.as_rule(&writer, &uses).ok_or("its subscripts do not fix its value")?;
        let last = uses.iter().map(|used| used.statement).max().unwrap_or(at);
        // All of a loop that only one of the two is in may run between them.
        let depth = writer.shared_depth(&statements[last]);
        let start =
            statements.iter().position(|each| each.shared_depth(&writer) > depth).unwrap_or(at + 1);
        let in_loop = |other: &Statement| other.shared_depth(&statements[last]) > depth;
        let end = last + 1 + statements[last + 1..].iter().take_while(|each| in_loop(each)).count();
        // A reader may itself store to the sources, if each of its instances keeps to its own elements.
        let ends_it = end == last + 1 && last > at && statements[last].blocks == writer.blocks;
        let is_overwritten =
            self.may_change_within(depth, &writer, &statements[start..end - usize::from(ends_it)]);
        let must_check = ends_it && self.may_change(&writer, &statements[last..end]);
        let is_trivial = size(&store.value) <= TRIVIAL;
        for statement in &mut statements[at + 1..end] {
            if sources(statement).contains(&array) {
                exprs_mut(statement)
                    .into_iter()
                    .for_each(|expr| substitute(expr, array, &rule, is_trivial));
            }
        }
        let reader = &statements[last];
        if is_overwritten || must_check && self.ordered_depth(reader) > reader.blocks.len() {
            return Err("what it is computed from changes before it is read".into());
        }
        statements.remove(at);
        self.program.statements = statements;
        self.program.arrays[array.0].name += " (fused)";
        Ok(())
    }

    /// With the axis of each parameter. A long axis that every use runs along is captured, as the
    /// element is in an operator that is written with rules.
    fn as_rule(&mut self, writer: &Statement, uses: &[Use]) -> Option<(Arc<Rule>, Vec<usize>)> {
        let store = &writer.work.assignments[0];
        let (own, array) = (store.target.point()?, self.program.array(store.target.array).clone());
        let name = |at: &Aff| {
            let var = writer.domain.vars().into_iter().find(|var| at.mentions(*var));
            var.map_or("axis".into(), |var| self.name_of(var))
        };
        let mut names: Vec<String> = Vec::new();
        for stem in Vec::from_iter(own.iter().map(name)) {
            names
                .push(super::editor::unused(&stem, |name| names.iter().any(|other| other == name)));
        }
        let params = Vec::from_iter(names.into_iter().map(|name| self.program.vars.fresh(name)));
        let point = Vec::from_iter(params.iter().map(|var| Aff::from(*var)));
        let found = self.preimage(&writer.domain.loops, &kernel_ir::Cond::TRUE, &own, &point);
        let mut body = store.value.clone();
        body.substitute(&renaming(&found.values));
        if self.free_vars(&body).iter().any(|var| !params.contains(var)) {
            return None;
        }
        let ArrayKind::Temporary { implicit } = array.kind else { return None };
        let is_long = |axis: usize| array.shape[axis].as_constant().is_none_or(|n| n > SHORT);
        let is_element = (0..own.len()).any(|axis| !is_long(axis));
        let is_captured = |axis: &usize| {
            let mut points = uses.iter().flat_map(|used| Some((used.point.as_ref()?, &used.terms)));
            let is_outer = points.all(|(point, terms)| {
                point[*axis].as_var().is_some_and(|var| !terms.contains(&var))
            });
            is_outer && (*axis < implicit.min(writer.blocks.len()) || is_element && is_long(*axis))
        };
        let mut axes = Vec::from_iter(0..own.len());
        axes.sort_by_key(is_captured);
        let declared = axes.iter().filter(|axis| !is_captured(axis)).count();
        let params = axes.iter().map(|axis| params[*axis]).collect();
        Some((Rule { id: None, name: array.name, params, declared, body }.into(), axes))
    }
}

fn substitute(
    expr: &mut Expr,
    array: ArrayId,
    (rule, axes): &(Arc<Rule>, Vec<usize>),
    opens: bool,
) {
    expr.rewrite(&mut |expr| {
        let ExprKind::Load(access) = &expr.kind else { return true };
        let Some(point) = access.point().filter(|_| access.array == array) else { return true };
        let args = axes.iter().map(|axis| point[*axis].clone()).collect();
        expr.kind = ExprKind::Rule(RuleUse { rule: rule.clone(), args }.into());
        if opens {
            expr.open_rule();
        }
        false
    });
}
