//! Takes a factor that all the increments of an array have, and applies it once to their sum.

use super::editor::{Editor, accesses, renaming, writes};
use super::merge::increment;
use super::values::{add, constant, is_zero, loaded, mul, neg};
use kernel_ir::{
    Access, Aff, ArrayId, ArrayKind, Cond, Expr, ExprKind, Op, Program, Span, Statement,
};

/// Rewrites the arrays of this name, or says why not.
pub fn collect_factors(program: &mut Program, name: &str) -> Result<(), String> {
    if !program.is_algebraic {
        return Err("that changes the rounding, so the kernel needs `#[algebraic]`".into());
    }
    let arrays = Vec::from_iter(program.array_ids().filter(|id| program.array(*id).name == name));
    if arrays.is_empty() {
        return Err("no array has that name".into());
    }
    let span = program.span;
    let mut editor = Editor::new(program, span);
    arrays.into_iter().try_for_each(|array| editor.collect_factors(array))?;
    program.tabulate_rules();
    Ok(())
}

fn factors(value: &Expr) -> Vec<&Expr> {
    match &value.kind {
        ExprKind::Op(Op::Mul, parts) => parts.iter().flat_map(factors).collect(),
        ExprKind::Op(Op::Neg, parts) => factors(&parts[0]),
        _ => vec![value],
    }
}

/// `value` with 1 for the first factor that `is_taken` accepts.
fn without(value: &Expr, is_taken: &mut dyn FnMut(&Expr) -> bool) -> Expr {
    match &value.kind {
        ExprKind::Op(Op::Mul, parts) => {
            mul(without(&parts[0], is_taken), without(&parts[1], is_taken))
        }
        ExprKind::Op(Op::Neg, parts) => neg(without(&parts[0], is_taken)),
        _ if is_taken(value) => constant(1.0, value.ty, value.span),
        _ => value.clone(),
    }
}

fn without_spans(mut value: Expr) -> Expr {
    value.walk_mut(&mut |expr| {
        expr.span = Span::default();
        if let ExprKind::Load(access) = &mut expr.kind {
            (access.span, access.label) = (Span::default(), None);
        }
    });
    value
}

impl Editor<'_> {
    fn collect_factors(&mut self, array: ArrayId) -> Result<(), String> {
        let (mut statements, declared) =
            (self.program.statements.clone(), self.program.array(array).clone());
        let mut places =
            Vec::from_iter((0..statements.len()).filter(|at| writes(&statements[*at], array)));
        let zeros = places.first().map(|at| statements[*at].clone()).filter(|first| {
            matches!(&first.work.assignments[..], [only] if is_zero(&only.value) && only.atomic.is_none())
        });
        let zeros = zeros.filter(|_| declared.is_temporary());
        if zeros.is_none() && declared.kind != ArrayKind::Output
            || !declared.ty.scalar().is_inexact()
        {
            return Err("it is not a float that starts as zero".into());
        }
        places.drain(..usize::from(zeros.is_some()));
        let (depth, last) = (
            zeros.as_ref().map_or(0, |zeros| zeros.blocks.len()),
            *places.last().ok_or("it has no increments")?,
        );
        let in_loop = |other: &&Statement| other.shared_depth(&statements[last]) > depth;
        let end = last + 1 + statements[last + 1..].iter().take_while(in_loop).count();
        let start = statements
            .iter()
            .position(|each| each.shared_depth(&statements[places[0]]) > depth)
            .unwrap_or(places[0]);
        if (start..end).any(|at| !places.contains(&at) && accesses(&statements[at], array)) {
            return Err("it is read before its last increment".into());
        }

        // The factors as functions of the element, which is all that they may depend on.
        let [outer, _] = self.divide(zeros.as_ref().unwrap_or(&statements[last]), depth);
        let mut vars = outer.domain.vars();
        let like = statements[last].work.assignments[0]
            .target
            .point()
            .ok_or("data decides its subscripts")?;
        let mut point = Vec::new();
        for at in &like {
            let own = statements[last]
                .domain
                .vars()
                .into_iter()
                .skip(depth)
                .find(|var| at.mentions(*var));
            point.push(match at.as_var().filter(|var| outer.domain.vars().contains(var)) {
                Some(block) => Aff::from(block),
                None => {
                    vars.push(
                        self.index(&own.map_or("axis".into(), |var| self.name_of(var)), &vars),
                    );
                    vars[vars.len() - 1].into()
                }
            });
        }
        let (mut steps, mut reached) = (Vec::new(), Vec::new());
        for at in &places {
            let statement = &statements[*at];
            let [store] = &statement.work.assignments[..] else {
                return Err("a tuple assigns it".into());
            };
            let step = increment(&store.value, &store.target).filter(|_| store.atomic.is_none());
            let step =
                step.or(store.value.clone().into()).filter(|step| !loaded([step]).contains(&array));
            let is_increment = store.atomic == Some(Op::Add) || step.as_ref() != Some(&store.value);
            let (Some(step), Some(own), true) = (step, store.target.point(), is_increment) else {
                return Err("a statement does more than add to it, at known subscripts".into());
            };
            let loops = &statement.domain.loops[depth..];
            let found = self.preimage(loops, &Cond::TRUE, &own, &point);
            let inner = Vec::from_iter(own.into_iter().map(Some));
            let is_hidden = |var| !self.is_size(var) && !outer.domain.vars().contains(&var);
            reached.push(self.image(&statement.domain.cond, &inner, &point, &is_hidden));
            let is_sure = statement.work.guards.is_empty()
                && statement.domain.reads.len() == outer.domain.reads.len();
            steps.push((step, found.values, is_sure));
        }
        let as_function = |factor: &Expr, values: &[_]| {
            let mut function = without_spans(factor.clone());
            function.substitute(&renaming(values));
            function
        };
        let mut common = Vec::new();
        for factor in Vec::from_iter(factors(&steps[0].0).into_iter().cloned()) {
            let function = as_function(&factor, &steps[0].1);
            let is_steady = self.free_vars(&function).iter().all(|var| vars.contains(var))
                && function.ty == declared.ty
                && !function.may_fault()
                && !statements[start..end]
                    .iter()
                    .any(|each| loaded([&function]).iter().any(|id| writes(each, *id)));
            let has = |(step, values, is_sure): &(Expr, Vec<_>, bool)| {
                *is_sure && factors(step).iter().any(|own| as_function(own, values) == function)
            };
            if is_steady && steps.iter().all(has) {
                for (step, values, _) in &mut steps {
                    let mut is_open = true;
                    *step = without(step, &mut |own| {
                        as_function(own, values) == function && std::mem::take(&mut is_open)
                    });
                }
                common.push(function);
            }
        }
        let factor = common
            .into_iter()
            .reduce(mul)
            .ok_or("its increments have no factor in common that stays the same")?;

        for (at, (step, ..)) in places.iter().zip(steps) {
            let store = &mut statements[*at].work.assignments[0];
            let old = Expr::load(store.target.clone(), declared.ty);
            store.value = if store.atomic.is_some() { step } else { add(old, step) };
        }
        let cond = self.solver.simplify(&Cond::any(reached), &outer.domain.cond);
        let loops = self
            .loops(&vars[depth..], &(outer.domain.cond.clone() & cond.clone()))
            .ok_or("data decides its range")?;
        let target = Access::new(array, point, statements[last].span);
        let scaled = mul(factor, Expr::load(target.clone(), declared.ty));
        statements.insert(end, outer.with(loops, cond).assign(target, scaled));
        self.program.statements = statements;
        Ok(())
    }
}
