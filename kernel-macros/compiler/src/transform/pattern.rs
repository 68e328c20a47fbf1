//! The patterns of `extract_subst`: which expressions have one's form, and for which indices.

use super::arguments::{expected, integer};
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::script::{Value, ValueKind};
use kernel_ir::{Aff, Array, Expr, ExprKind, Literal, Op, Program, Subscript, Var};

/// The words of a pattern that stand for any index: those `declared`, and those that name nothing
/// else. As a whole subscript, even a size's name does.
pub fn index_names<'v>(
    plan: &Plan,
    pattern: &'v Value,
    declared: &[&str],
    found: &mut Vec<&'v str>,
) -> Result<()> {
    match &pattern.kind {
        _ if integer(&plan.constants, pattern).is_ok() => {}
        ValueKind::Binary(_, operands) => {
            operands.iter().try_for_each(|operand| index_names(plan, operand, declared, found))?;
        }
        ValueKind::Subscripted(_, indices) | ValueKind::Call(_, indices) => {
            for index in indices {
                match &index.kind {
                    ValueKind::Word(word) if integer(&plan.constants, index).is_err() => {
                        found.push(word)
                    }
                    ValueKind::Word(_)
                    | ValueKind::Int(_)
                    | ValueKind::Binary(..)
                    | ValueKind::Subscripted(..) => {
                        index_names(plan, index, declared, found)?;
                    }
                    _ => return Err(expected(index, "index arithmetic")),
                }
            }
        }
        ValueKind::Word(word) => {
            let is_scalar = plan.program.scalars.iter().any(|scalar| scalar.name == *word);
            if declared.contains(&word.as_str()) || !is_scalar && size(plan.program, word).is_none()
            {
                found.push(word);
            }
        }
        ValueKind::Int(_) => {}
        _ => {
            return Err(expected(
                pattern,
                "arithmetic on arrays, rules, scalars, indices and whole numbers",
            ));
        }
    }
    Ok(())
}

fn size(program: &Program, name: &str) -> Option<Var> {
    program.sizes.iter().copied().find(|size| program.vars.name(*size) == name)
}

/// `None` unless the result is index arithmetic. Division rounds down.
pub fn arithmetic(sign: char, left: Aff, right: Aff) -> Option<Aff> {
    match (sign, left.as_constant(), right.as_constant()) {
        ('+', ..) => Some(left + right),
        ('-', ..) => Some(left - right),
        ('*', Some(factor), _) => Some(right * factor),
        ('*', _, Some(factor)) => Some(left * factor),
        ('/', _, Some(divisor @ 1..)) => Some(left.div_floor(divisor)),
        ('%', _, Some(divisor @ 1..)) => Some(left.mod_floor(divisor)),
        _ => None,
    }
}

pub struct Pattern<'a> {
    /// The names that stand for any index.
    pub names: &'a [&'a str],
    pub arrays: &'a [Array],
    pub constants: &'a [(String, i64)],
    pub program: &'a Program,
}

/// A part of a pattern, and the index arithmetic that it must equal.
type Equation<'v> = (&'v Value, Aff);

/// How many ways of giving variables to a pattern's names are tried for one expression.
const MOST_GUESSES: usize = 1000;

impl Pattern<'_> {
    /// What each name stands for, if the expression has the pattern's form.
    pub fn arguments(&self, pattern: &Value, expr: &Expr) -> Option<Vec<Aff>> {
        let mut equations = Vec::new();
        if matches!(expr.kind, ExprKind::Op(Op::Cast, _))
            || !self.matches(pattern, expr, &mut equations)
        {
            return None;
        }
        // Each part must be index arithmetic whatever its names are, not just for constants.
        let any =
            Vec::from_iter((0..).take(self.names.len()).map(|at| Some(Var(u32::MAX - at).into())));
        equations.iter().try_for_each(|(part, _)| self.value(part, &any).map(drop))?;
        // A bare name settles itself, and so leaves less to guess.
        equations.sort_by_key(|(part, _)| !matches!(part.kind, ValueKind::Word(_)));
        self.solve(&equations, vec![None; self.names.len()], &mut { MOST_GUESSES })
    }

    fn parameter(&self, index: &Value) -> Option<usize> {
        self.names
            .iter()
            .position(|name| matches!(&index.kind, ValueKind::Word(word) if word == name))
    }

    fn matches<'v>(
        &self,
        pattern: &'v Value,
        expr: &Expr,
        equations: &mut Vec<Equation<'v>>,
    ) -> bool {
        match (&pattern.kind, &expr.kind) {
            (_, ExprKind::Op(Op::Cast, operands)) => self.matches(pattern, &operands[0], equations),
            (ValueKind::Binary(sign, parts), ExprKind::Op(op, operands)) => {
                let known = [
                    ('+', Op::Add),
                    ('-', Op::Sub),
                    ('*', Op::Mul),
                    ('/', Op::Div),
                    ('%', Op::Rem),
                ];
                known.contains(&(*sign, *op))
                    && parts
                        .iter()
                        .zip(operands)
                        .all(|(part, operand)| self.matches(part, operand, equations))
            }
            (ValueKind::Subscripted(name, indices), ExprKind::Load(access)) => {
                let alike = |(index, subscript): (&'v Value, &Subscript)| match subscript {
                    Subscript::Proved(value) => {
                        equations.push((index, value.clone()));
                        true
                    }
                    Subscript::Checked(value) => self.matches(index, value, equations),
                };
                self.arrays[access.array.0].name == *name
                    && indices.len() == access.subscripts.len()
                    && indices.iter().zip(&access.subscripts).all(alike)
            }
            (ValueKind::Call(name, indices), ExprKind::Rule(rule)) => {
                equations.extend(indices.iter().zip(rule.args.iter().cloned()));
                rule.name == *name && indices.len() == rule.args.len()
            }
            (_, ExprKind::Index(value)) => {
                equations.push((pattern, value.clone()));
                true
            }
            (ValueKind::Word(name), ExprKind::Scalar(at)) => {
                self.program.scalars[*at].name == *name
            }
            (_, ExprKind::Literal(literal)) => match (integer(self.constants, pattern), literal) {
                (Ok(number), Literal::Int(value)) => i128::from(number) == *value,
                (Ok(number), Literal::Float(value)) => number as f64 == *value,
                _ => false,
            },
            _ => false,
        }
    }

    /// A part of a pattern as index arithmetic, if it is that and its names have values.
    fn value(&self, part: &Value, args: &[Option<Aff>]) -> Option<Aff> {
        match &part.kind {
            _ if let Some(at) = self.parameter(part) => args[at].clone(),
            _ if let Ok(number) = integer(self.constants, part) => Some(number.into()),
            ValueKind::Word(name) => size(self.program, name).map(Aff::from),
            ValueKind::Binary(sign, parts) => {
                let (left, right) = (self.value(&parts[0], args)?, self.value(&parts[1], args)?);
                arithmetic(*sign, left, right)
            }
            _ => None,
        }
    }

    fn unknown(&self, part: &Value, args: &[Option<Aff>]) -> Option<usize> {
        match &part.kind {
            ValueKind::Binary(_, parts) => parts.iter().find_map(|part| self.unknown(part, args)),
            _ => self.parameter(part).filter(|at| args[*at].is_none()),
        }
    }

    /// Tries for each open name the value that would make its part linear in it, then each variable.
    fn solve(
        &self,
        equations: &[Equation],
        args: Vec<Option<Aff>>,
        guesses: &mut usize,
    ) -> Option<Vec<Aff>> {
        let Some(((part, value), rest)) = equations.split_first() else {
            return args.into_iter().collect();
        };
        let Some(at) = self.unknown(part, &args) else {
            return (self.value(part, &args)? == *value)
                .then(|| self.solve(rest, args, guesses))?;
        };
        let with = |guess: Aff| {
            let mut args = args.clone();
            args[at] = Some(guess);
            args
        };
        let mut candidates = Vec::new();
        if let [Some(start), Some(next)] = [0, 1].map(|guess| self.value(part, &with(guess.into())))
            && let Some(step) = (next - &start).as_constant().filter(|step| *step != 0)
        {
            candidates
                .push(((value.clone() - start) * step.signum()).div_floor(step.saturating_abs()));
        }
        value.each_var(&mut |var| candidates.push(var.into()));
        candidates.into_iter().find_map(|guess| {
            *guesses = guesses.checked_sub(1)?;
            self.solve(equations, with(guess), guesses)
        })
    }

    /// Rewrites a matching expression in terms of the parameters.
    pub fn generalise(&self, pattern: &Value, expr: &mut Expr, params: &[Var]) {
        let args = Vec::from_iter(params.iter().map(|param| Some(Aff::from(*param))));
        let general = |part: &Value| self.value(part, &args).expect("`arguments` checked it");
        match (&pattern.kind, &mut expr.kind) {
            (_, ExprKind::Op(Op::Cast, operands)) => {
                self.generalise(pattern, &mut operands[0], params)
            }
            (ValueKind::Binary(_, parts), ExprKind::Op(_, operands)) => {
                for (part, operand) in parts.iter().zip(operands) {
                    self.generalise(part, operand, params);
                }
            }
            (ValueKind::Subscripted(_, indices), ExprKind::Load(access)) => {
                for (index, subscript) in indices.iter().zip(&mut access.subscripts) {
                    match subscript {
                        Subscript::Proved(value) => *value = general(index),
                        Subscript::Checked(value) => self.generalise(index, value, params),
                    }
                }
            }
            (ValueKind::Call(_, indices), ExprKind::Rule(rule)) => {
                rule.args = indices.iter().map(general).collect()
            }
            (_, ExprKind::Index(value)) => *value = general(pattern),
            _ => {}
        }
    }
}
