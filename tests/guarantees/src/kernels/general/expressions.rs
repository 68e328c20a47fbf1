//! Values, conditions, rules and reductions.

use super::{AXES, Generator, Index, Rule};
use crate::kernels::typed::Typed;
use crate::kernels::{arithmetic, one_of, shifted};
use crate::text::{Text, text};

impl Generator<'_> {
    pub(super) fn expr(&mut self, scope: &[Index], depth: u32) -> Typed {
        let inner = depth.saturating_sub(1);
        let drawn = match if depth == 0 { self.rng.u32(..40) } else { self.rng.u32(27..120) } {
            0..3 => self.pick(scope).map(|index| self.index_value(&index.0)),
            3 => Some(Typed::alpha()),
            4 => {
                let (name, ty) = (self.name("w"), self.some_type());
                self.scalars.push((name.clone(), ty));
                Some(Typed::new(text![name], ty))
            }
            5..15 | 27..32 => self.temporary(scope),
            32..37 => self.far_away(scope).map(|(moved, test)| {
                let there = self.load(&moved);
                arithmetic::choose(self.rng, test, there, Typed::alpha())
            }),
            40..57 => self.reduction(scope, inner),
            57..65 => self.rule(scope, inner),
            65..70 => self.rule(scope, depth),
            70..75 => {
                let test = self.condition(scope);
                let (then, otherwise) = (self.expr(scope, inner), self.expr(scope, 0));
                Some(arithmetic::choose(self.rng, test, then, otherwise))
            }
            75..106 => {
                let (left, right) = (self.expr(scope, inner), self.expr(scope, inner));
                let operation =
                    if self.chance(7) { arithmetic::compare } else { arithmetic::binary };
                Some(operation(self.rng, left, right))
            }
            106..120 => {
                let (value, ty) = (self.expr(scope, inner), self.some_type());
                Some(match self.rng.u32(..3) {
                    0 => arithmetic::unary(self.rng, value),
                    1 => arithmetic::with_literal(self.rng, value),
                    _ => value.to(self.rng, ty),
                })
            }
            _ => None,
        };
        drawn.unwrap_or_else(|| self.load(scope)).replaceable()
    }

    fn index_value(&mut self, index: &str) -> Typed {
        let (value, ty) = (arithmetic::of_index(self.rng, index), self.some_type());
        if self.chance(70) { value.to(self.rng, ty) } else { value }
    }

    pub(super) fn condition(&mut self, scope: &[Index]) -> Text {
        let [first, second] = [(); 2].map(|()| self.pick(scope).map(|index| self.position(&index)));
        let data = |generator: &mut Self| {
            let value = generator.expr(scope, 0);
            let other =
                if generator.chance(25) { generator.expr(scope, 0) } else { Typed::alpha() };
            arithmetic::compare(generator.rng, value, other).text
        };
        match (self.rng.u32(..8), first, second) {
            (0, Some(a), Some(b)) if a != b => text![format!("{a} <= {b}")],
            (1, Some(a), _) => text![format!("{a} >= 2")],
            (2, Some(a), _) => text![format!("{a} % 2 == 0")],
            (3, Some(a), _) => text![format!("{a} < 3 && "), data(self)],
            _ => data(self),
        }
    }

    fn rule(&mut self, scope: &[Index], depth: u32) -> Option<Typed> {
        let fits = |rule: &&Rule| rule.axes.iter().all(|axis| scope.iter().any(|i| i.1 == *axis));
        let known: Vec<_> = self.rules.iter().filter(fits).cloned().collect();
        let Rule { value, axes, is_total } = match self.pick(&known).filter(|_| self.chance(50)) {
            Some(rule) => rule,
            None => self.define_rule(scope, depth)?,
        };
        let (mut unused, mut args) = (scope.to_vec(), Vec::new());
        for axis in axes {
            let by = if is_total { one_of(self.rng, &[0, 0, -1, -2, 1]) } else { 0 };
            args.push(shifted(&self.along(axis, scope, &mut unused)?.0, by));
        }
        Some(Typed { text: text![value.text, format!("({})", args.join(", "))], ..value })
    }

    fn define_rule(&mut self, scope: &[Index], depth: u32) -> Option<Rule> {
        let mut axes: Vec<usize> = scope.iter().map(|index| index.1).collect();
        axes.sort_unstable();
        axes.dedup();
        axes.retain(|axis| !AXES[*axis][2].is_empty() || self.chance(60));
        let params: Vec<Index> = axes.iter().map(|axis| (format!("q{axis}"), *axis)).collect();
        let (some_param, is_total) = (self.pick(&params)?, self.chance(15));
        let temporaries = std::mem::take(&mut self.temporaries);
        let body =
            if is_total { self.index_value(&some_param.0) } else { self.expr(&params, depth) };
        self.temporaries = temporaries;
        let name = self.name("f");
        let params: Vec<String> = params.into_iter().map(|param| param.0).collect();
        let head = format!("{name}({}) := ", params.join(", "));
        self.definitions.push(text![head, body.text, ";\n"].optional());
        self.rules.push(Rule { value: Typed { text: text![name], ..body }, axes, is_total });
        self.rules.last().cloned()
    }

    fn reduction(&mut self, scope: &[Index], depth: u32) -> Option<Typed> {
        let all = [2, 3].map(|axis| (AXES[axis][2].to_owned(), axis));
        let mut bound: Vec<Index> =
            all.into_iter().filter(|index| !scope.contains(index)).collect();
        if self.chance(80) {
            bound = vec![self.pick(&bound)?];
        }
        let names: Vec<&str> = bound.iter().map(|index| index.0.as_str()).collect();
        let names = match names[..] {
            [] => return None,
            [name] => name.to_owned(),
            _ => format!("[{}]", names.join(", ")),
        };
        let count = bound.iter().map(|index| self.most_points(index.1)).product();
        let term = self.expr(&[scope, &bound].concat(), depth);
        Some(arithmetic::reduce(self.rng, &names, count, term))
    }
}
