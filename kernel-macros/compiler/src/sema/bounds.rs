//! Proving that subscripts stay inside their arrays.

use super::context::{Context, Reported, Res};
use super::ranges::{IndexScope, lookup};
use super::rules::Shortcut;
use crate::diagnostics::{Diagnostic, Lint};
use crate::solver::Point;
use kernel_ir::{Access, Aff, Atom, Bound, Cond, Expr, ExprKind, Op, Span, Subscript, Var};
use std::collections::BTreeSet;

impl Context<'_> {
    /// Tries each loop's extreme value, which settles most subscripts without the solver.
    fn is_evidently_non_negative(&self, scope: &IndexScope, aff: &Aff) -> bool {
        let mut least = aff.clone();
        for each in scope.loops.iter().rev() {
            let coefficient = least.coefficient(each.var);
            let extreme = match coefficient {
                0 => continue,
                1.. => each.start.as_aff().cloned(),
                _ => each.end.as_aff().map(|end| end.clone() - 1),
            };
            let Some(extreme) = extreme else { return false };
            least = (least.filter(|atom| *atom != Atom::Var(each.var)) + least.constant)
                .add_scaled(&extreme, coefficient);
        }
        self.is_plainly_non_negative(&least)
    }

    fn proves(&self, scope: &IndexScope, claim: &Cond) -> bool {
        let evident = |part: &Cond| {
            matches!(part, Cond::NonNegative(aff) if self.is_evidently_non_negative(scope, aff))
                || scope.known.contains(part)
        };
        claim.conjuncts().iter().all(evident) || self.solver().implies(&scope.cond(), claim)
    }

    pub fn proves_non_negative(&self, scope: &IndexScope, aff: &Aff) -> bool {
        self.proves(scope, &Cond::non_negative(aff.clone()))
    }

    /// Turns the subscripts that can be proved into `Proved`.
    pub fn finish_access(
        &mut self,
        access: &mut Access,
        writes: bool,
        scope: &IndexScope,
    ) -> Res<()> {
        self.each(access.checked_mut(), |context, subscript| context.finish(subscript, scope))?;
        let mut proved = vec![true; access.subscripts.len()];
        if !scope.broken && !self.declared.facts_lost {
            self.prove_wrapped(access, scope);
            proved = match self.program.array(access.array).is_temporary() {
                true => {
                    let proved = self.prove_written(access, writes, scope)?;
                    self.checks_cover_written(access, &proved, scope)?;
                    proved
                }
                false => self.each(0..proved.len(), |context, axis| {
                    context.prove_inside(access, axis, scope)
                })?,
            };
        }
        for (subscript, proved) in access.subscripts.iter_mut().zip(proved) {
            if let Some(aff) = subscript.known().filter(|_| proved) {
                *subscript = Subscript::Proved(aff.clone());
            }
        }
        Ok(())
    }

    /// Makes index arithmetic of a subscript such as `(i + 1) % n`, where it wraps at most once
    /// either way and is then inside its axis.
    fn prove_wrapped(&mut self, access: &mut Access, scope: &IndexScope) {
        for (axis, subscript) in access.subscripts.iter_mut().enumerate() {
            let Subscript::Checked(Expr { kind, span, .. }) = subscript else { continue };
            let ExprKind::Op(op @ (Op::Rem | Op::ModFloor), operands) = kind else { continue };
            let (ExprKind::Index(value), ExprKind::Index(period)) =
                (&operands[0].kind, &operands[1].kind)
            else {
                continue;
            };
            let (at, length) = (scope.resolve(value), scope.resolve(period));
            let negative = Cond::less(&at, Aff::ZERO) & Cond::less(-length.clone(), &at);
            if *op == Op::Rem && !scope.data_decides && !self.proves(scope, &!negative) {
                let message = "this remainder can be negative, and is then out of bounds";
                let help = "`%` truncates, as in Rust: `mod_floor(i - 1, n)` wraps round";
                let warning = Diagnostic::warning(*span, message).help(help);
                self.report(warning.named(Lint::NegativeRemainder));
            }
            let least = if *op == Op::Rem { Aff::ZERO } else { -length.clone() };
            let once = Cond::at_most(least, &at) & Cond::less(&at, length.clone() * 2);
            let array = self.program.array(access.array);
            let fits = || array.shape[axis].above(&(length - 1));
            if array.is_temporary() || !self.proves(scope, &(once & fits())) {
                continue;
            }
            let mut wrapped = value.clone();
            for (excess, sign) in [(value.clone() - period + 1, -1), (-value.clone(), 1)] {
                let never = self.proves_non_negative(scope, &-scope.resolve(&excess));
                let shortcut = if never { Shortcut::Least } else { Shortcut::None };
                if self.agree_on(shortcut) == Shortcut::None {
                    wrapped = wrapped + Aff::product(excess, 2, period.clone()) * sign;
                }
            }
            *kind = ExprKind::Index(wrapped);
        }
    }

    /// Whether one subscript of an argument is proved; if not, the device checks it.
    fn prove_inside(&mut self, access: &Access, axis: usize, scope: &IndexScope) -> Res<bool> {
        let subscript = &access.subscripts[axis];
        let (Some(value), Subscript::Checked(written)) = (subscript.known(), subscript) else {
            return Ok(false);
        };
        let (array, value) = (self.program.array(access.array), scope.resolve(value));
        let inside = within(&value, &array.shape[axis]);
        if self.proves(scope, &inside) {
            return Ok(true);
        }
        if scope.data_decides && !self.solver().is_empty(&(scope.cond() & inside.clone())) {
            return Ok(false);
        }
        let point = self.witness(scope.cond() & !inside.clone(), &array.shape);
        let vars = &self.program.vars;
        let at = |var: Var| point.get(&var).copied().unwrap_or(0);
        let (found, extent) = (value.eval(&at).unwrap_or(i64::MAX), &array.shape[axis]);
        let which = if array.shape.len() == 1 {
            format!("`{}`", array.name)
        } else {
            format!("axis {axis} of `{}`", array.name)
        };
        let when = self.describe_point(&point, &inside, scope);
        let message = match extent.eval(&at).unwrap_or(0) {
            _ if found < 0 => {
                format!("this subscript goes before the start of {which}: it is {found}{when}")
            }
            length => format!(
                "this subscript goes past the end of {which}: it is {found}{when}, and the extent is {length}"
            ),
        };
        let on_sizes =
            !inside.is_false() && !inside.any_var(|var| !self.declared.sizes.contains(&var));
        let needed = self
            .solver()
            .project(&(scope.cond() & !inside.clone()), &|var| !self.declared.sizes.contains(&var));
        let needed = self.solver().simplify(&!needed, &Cond::TRUE);
        // An assumption is only worth offering if the access can still happen under it.
        let help = match !needed.is_false()
            && (on_sizes || !self.solver().is_empty(&(scope.cond() & needed.clone())))
        {
            true if !self.solver().is_empty(&needed) => {
                format!(
                    "narrow the domain, guard it with `if`, or write `assume {};`",
                    needed.show(vars)
                )
            }
            _ => "narrow the domain, or guard it with `if`".to_owned(),
        };
        Err(self.report_at_use(Diagnostic::error(written.span, message).help(help)))
    }

    /// Which subscripts of a temporary are proved. The element must be one that its `let` wrote.
    fn prove_written(
        &mut self,
        access: &Access,
        writes: bool,
        scope: &IndexScope,
    ) -> Res<Vec<bool>> {
        let mut proved: Vec<bool> =
            access.subscripts.iter().map(|subscript| subscript.known().is_some()).collect();
        let Some((set, point)) = self.unwritten(access, &proved, scope) else { return Ok(proved) };
        let array = self.program.array(access.array);
        if scope.data_decides {
            let implicit = self.body.temporaries[&access.array].implicit();
            for (axis, proved) in proved.iter_mut().enumerate().skip(implicit) {
                let value = access.subscripts[axis].known().map(|value| scope.resolve(value));
                *proved = value
                    .is_some_and(|value| self.proves(scope, &within(&value, &array.shape[axis])));
            }
            if self.unwritten(access, &proved, scope).is_none() {
                return Ok(proved);
            }
        }
        let temporary = self.body.temporaries.get_mut(&access.array).ok_or(Reported)?;
        if std::mem::replace(&mut temporary.found_short, true) {
            return Err(Reported);
        }
        let array = self.program.array(access.array);
        let (name, witness) = (&array.name, self.witness(set, &array.shape));
        let at = |var: Var| witness.get(&var).copied().unwrap_or(0);
        let explicit = &point[self.body.temporaries[&access.array].implicit()..];
        let values: Vec<String> =
            explicit.iter().map(|aff| aff.eval(&at).unwrap_or(0).to_string()).collect();
        let element =
            if values.is_empty() { name.clone() } else { format!("{name}[{}]", values.join(", ")) };
        let involved = Cond::And(
            point
                .iter()
                .cloned()
                .map(Cond::NonNegative)
                .chain([self.body.temporaries[&access.array].written.clone()])
                .collect(),
        );
        let message = format!(
            "this {} `{element}`{}, which the `let` of `{name}` does not write",
            if writes { "assigns" } else { "reads" },
            self.describe_point(&witness, &involved, scope),
        );
        let error = Diagnostic::error(access.span, message).help(
            "a temporary has only the elements that its `let` writes: give that a wider range, or \
             a shape and no value, as in `let t: [f64; n];`",
        );
        Err(self.report_at_use(error))
    }

    /// The device's check of a subscript starts from 0, so it would shut out any elements below.
    fn checks_cover_written(
        &mut self,
        access: &Access,
        proved: &[bool],
        scope: &IndexScope,
    ) -> Res<()> {
        let temporary = &self.body.temporaries[&access.array];
        let mut axes = temporary.axes.iter().zip(&proved[temporary.fixed.len()..]);
        let has_negative = |(axis, proved): (&Var, &bool)| {
            let below = || scope.cond() & temporary.written.clone() & Cond::less(*axis, 0);
            !proved && !self.solver().is_empty(&below())
        };
        if !axes.any(has_negative) {
            return Ok(());
        }
        let name = &self.program.array(access.array).name;
        let message = format!(
            "a subscript of `{name}` has to be checked on the device, but `{name}` has elements at \
             negative indices"
        );
        let error = Diagnostic::error(access.span, message)
            .help("shift the subscript in its `let` so that it starts from 0");
        Err(self.report_at_use(error))
    }

    /// The points at which the access misses the written elements, if any, and its subscripts.
    /// An axis that is not `proved` may be anything that the device's check lets through.
    fn unwritten(
        &mut self,
        access: &Access,
        proved: &[bool],
        scope: &IndexScope,
    ) -> Option<(Cond, Vec<Aff>)> {
        let mut scope = scope.clone();
        let mut point = Vec::new();
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            point.push(match subscript.known().filter(|_| proved[axis]) {
                Some(value) => scope.resolve(value),
                None => {
                    let any = Aff::from(self.program.vars.fresh("subscript"));
                    scope.known.push(within(&any, &self.program.array(access.array).shape[axis]));
                    any
                }
            });
        }
        let temporary = &self.body.temporaries[&access.array];
        let axes = temporary.axes.iter().copied();
        let mut values: Vec<(Var, Aff)> =
            axes.zip(point[temporary.fixed.len()..].iter().cloned()).collect();
        let mut same_reads = Vec::new();
        for read in &temporary.reads {
            let at: Vec<Aff> =
                read.point.iter().map(|aff| aff.substitute(&|var| lookup(&values, var))).collect();
            let same =
                scope.reads.iter().find(|other| other.read == read.read && other.point == at);
            same_reads.push((
                read.var,
                same.map_or_else(|| self.program.vars.fresh("bound"), |other| other.var).into(),
            ));
        }
        values.extend(same_reads);
        let written = temporary.written.substitute(&|var| lookup(&values, var));
        (!self.proves(&scope, &written)).then(|| (scope.cond() & !written, point))
    }

    /// A point of `set`. One in an array of a few elements explains more than one in an empty array.
    fn witness(&self, set: Cond, shape: &[Bound]) -> Point {
        let extents = || shape.iter().filter(|extent| extent.as_constant().is_none());
        let roomy = |last: i64| Cond::all(extents().map(|extent| extent.above(&Aff::from(last))));
        let preferences = [roomy(3), roomy(0), Cond::TRUE];
        preferences
            .into_iter()
            .find_map(|room| self.solver().sample(&(set.clone() & room)))
            .unwrap_or_default()
    }

    /// " when i = 7 and n = 8", for the indices and sizes that `about` mentions.
    fn describe_point(&self, point: &Point, about: &Cond, scope: &IndexScope) -> String {
        let mut vars = BTreeSet::new();
        about.each_var(&mut |var| {
            vars.insert(var);
        });
        for each in scope.loops.iter().rev() {
            if vars.contains(&each.var) {
                each.set().each_var(&mut |var| {
                    vars.insert(var);
                });
            }
        }
        let shown = scope
            .loops
            .iter()
            .map(|each| &each.var)
            .chain(&self.program.sizes)
            .filter(|var| vars.contains(var));
        let values: Vec<String> = shown
            .map(|var| format!("{} = {}", self.name_of(*var), point.get(var).unwrap_or(&0)))
            .collect();
        match &values[..] {
            [] => String::new(),
            [only] => format!(" when {only}"),
            [first @ .., last] => format!(" when {} and {last}", first.join(", ")),
        }
    }

    /// Reports an error, and the statement too if the error is in a rule that it uses.
    fn report_at_use(&mut self, error: Diagnostic) -> Reported {
        let Span { first, last } = self.statement.span;
        let in_rule =
            self.kernel.rules.iter().any(|rule| {
                (rule.body.span.first..=rule.body.span.last).contains(&error.span.first)
            });
        self.report(match in_rule && !(first..=last).contains(&error.span.first) {
            true => error.note(self.statement.span, "the rule is used here"),
            false => error,
        })
    }
}

fn within(value: &Aff, extent: &Bound) -> Cond {
    Cond::non_negative(value.clone()) & extent.above(value)
}
