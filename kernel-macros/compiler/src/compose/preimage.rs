//! The elements that an access reaches, and the iterations that reach one element.

use super::editor::{Editor, is_short, length, renaming, writes};
use kernel_ir::{Aff, ArrayId, Atom, Cond, Loop, Statement, Var};

/// The iterations whose subscripts are a given point.
pub struct Preimage {
    /// Each loop's variable, in terms of the point and of the loops that are left.
    pub values: Vec<(Var, Aff)>,
    /// New variables. Only a short loop keeps its limits.
    pub left: Vec<Loop>,
    pub cond: Cond,
    /// The loop that each subscript was solved for.
    pub solved: Vec<Option<Var>>,
}

/// `aff` with `value` in place of one of its atoms.
pub fn replace(aff: &Aff, atom: &Atom, value: &Aff) -> Aff {
    let factor = aff.terms().iter().find(|term| term.0 == *atom).map_or(0, |term| term.1);
    (aff.filter(|other| other != atom) + aff.constant).add_scaled(value, factor)
}

/// The least and the greatest value of the loops' part in `aff`, if they are all short.
fn spread(aff: &Aff, loops: &[Loop]) -> Option<(i64, i64)> {
    let mut moving = loops.iter().filter(|each| aff.mentions(each.var));
    moving.try_fold((0, 0), |(least, greatest), each| {
        let first = each.start.as_constant().filter(|_| is_short(each))?;
        let ends = [first, each.end.as_constant()? - 1].map(|end| end * aff.coefficient(each.var));
        Some((least + ends[0].min(ends[1]), greatest + ends[0].max(ends[1])))
    })
}

impl Editor<'_> {
    /// Solves each subscript for its longest loop, so that those left are as short as can be.
    pub fn preimage(
        &mut self,
        loops: &[Loop],
        cond: &Cond,
        subscripts: &[Aff],
        point: &[Aff],
    ) -> Preimage {
        let (mut left, mut values) = (loops.to_vec(), Vec::new());
        for each in &mut left {
            let new = self.fresh_like(each.var);
            values.push((std::mem::replace(&mut each.var, new), Aff::from(new)));
        }
        let fresh = values.clone();
        let differences = subscripts.iter().zip(point);
        let mut equations =
            Vec::from_iter(differences.map(|(own, at)| own.substitute(&renaming(&fresh)) - at));
        let (mut cond, mut solved) = (cond.substitute(&renaming(&fresh)), vec![None; point.len()]);

        // A quotient and its remainder become loops, which leaves the equations linear.
        while let Some((atom, _)) = equations.iter().flat_map(Aff::terms).find(|(atom, _)| {
            matches!(atom, Atom::Floor(..)) && atom.any_var(|v| left.iter().any(|l| l.var == v))
        }) {
            let atom = atom.clone();
            let Atom::Floor(inner, divisor) = &atom else { break };
            let [quotient, rest] = ["quotient", "remainder"].map(|n| self.program.vars.fresh(n));
            equations.iter_mut().for_each(|each| *each = replace(each, &atom, &quotient.into()));
            equations.push(Aff::from(quotient) * *divisor + rest - &**inner);
            left.insert(0, Loop::unbounded(quotient));
            left.push(Loop { start: 0.into(), end: (*divisor).into(), ..Loop::unbounded(rest) });
            cond = cond & Cond::within(rest, *divisor);
        }

        for at in 0..equations.len() {
            loop {
                let equation = equations[at].clone();
                let nested = equation.filter(|atom| !matches!(atom, Atom::Var(_)));
                let factor = |each: &Loop| equation.coefficient(each.var);
                let longest = (0..left.len())
                    .filter(|at| factor(&left[*at]) != 0 && !nested.mentions(left[*at].var))
                    .max_by_key(|at| {
                        (length(&left[*at]).unwrap_or(i64::MAX), -factor(&left[*at]).abs())
                    });
                let Some(chosen) = longest.map(|at| left.remove(at)) else { break };
                let (var, factor) = (chosen.var, factor(&chosen));
                let multiple = replace(&equation, &Atom::Var(var), &Aff::ZERO) * -factor.signum();
                let is_left = |var: Var| left.iter().any(|each| each.var == var);
                // As in `8*e + i`, where the rest is too small to change the quotient.
                let within_one = spread(&multiple, &left)
                    .filter(|ends| ends.1 - ends.0 < factor.abs() && !nested.any_var(is_left));
                let value = match within_one {
                    Some((_, greatest)) => {
                        multiple.filter(|atom| !atom.any_var(is_left))
                            + multiple.constant
                            + greatest
                    }
                    None => multiple,
                };
                let value = [(var, value.div_floor(factor.abs()))];
                let all = equations.iter_mut().chain(values.iter_mut().map(|pair| &mut pair.1));
                all.for_each(|aff| *aff = aff.substitute(&renaming(&value)));
                cond = cond.substitute(&renaming(&value));
                if let Some(axis @ None) = solved.get_mut(at) {
                    *axis =
                        fresh.iter().find(|pair| pair.1.as_var() == Some(var)).map(|pair| pair.0);
                }
                if within_one.is_none() {
                    break;
                }
            }
        }
        Preimage {
            values,
            left,
            cond: cond & Cond::all(equations.into_iter().map(Cond::zero)),
            solved,
        }
    }

    /// Where some values of the `hidden` variables give `point` as the subscripts.
    pub fn image(
        &self,
        cond: &Cond,
        subscripts: &[Option<Aff>],
        point: &[Aff],
        hidden: &dyn Fn(Var) -> bool,
    ) -> Cond {
        let offset = self.program.vars.count();
        let apart = |var: Var| hidden(var).then(|| Var(var.0 + offset).into());
        let known = subscripts.iter().zip(point).filter_map(|(own, at)| Some((own.as_ref()?, at)));
        let equal = Cond::all(known.map(|(own, at)| Cond::equal(own.substitute(&apart), at)));
        self.solver.project(&(cond.substitute(&apart) & equal), &|var| var.0 >= offset)
    }

    /// Where `point` is an element of the array, given the statements among which its `let` is.
    pub fn has_element(&self, array: ArrayId, point: &[Aff], statements: &[Statement]) -> Cond {
        let declared = self.program.array(array);
        let first = statements.iter().find(|each| writes(each, array));
        let Some(first) = first.filter(|_| declared.is_temporary()) else {
            let axes = point.iter().zip(&declared.shape);
            return Cond::all(axes.map(|(at, end)| Cond::at_most(0, at) & end.above(at)));
        };
        let stores = first.work.assignments.iter().filter(|each| each.target.array == array);
        Cond::any(stores.map(|each| {
            let own = Vec::from_iter(each.target.subscripts.iter().map(|s| s.known().cloned()));
            self.image(&first.domain.cond, &own, point, &|var| !self.is_size(var))
        }))
    }

    /// The constraints on `axes` that hold in all the sets and in `valid`, as few as `context` leaves.
    pub fn hull(&self, sets: &[Cond], valid: Cond, axes: &[Var], context: &Cond) -> Cond {
        let mut common = Vec::new();
        for part in sets.iter().flat_map(Cond::conjuncts) {
            let sides = match part {
                Cond::Zero(aff) => {
                    vec![Cond::non_negative(aff.clone()), Cond::non_negative(-aff.clone())]
                }
                other => vec![other.clone()],
            };
            for side in sides.into_iter().filter(|side| side.any_var(|var| axes.contains(&var))) {
                let holds =
                    |set: &Cond| self.solver.implies(&(context.clone() & set.clone()), &side);
                common.extend((!common.contains(&side) && sets.iter().all(holds)).then_some(side));
            }
        }
        self.solver.simplify(&(Cond::all(common) & valid), context)
    }
}
