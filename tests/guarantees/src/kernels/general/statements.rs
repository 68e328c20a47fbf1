//! Blocks, assignments and `let`s.

use super::{Generator, Index, Kind, TIME, Temporary};
use crate::kernels::typed::{Typed, is_inexact};
use crate::kernels::{arithmetic, one_of};
use crate::text::{Text, text};
use kernel_ir::{Scalar, Type};

impl Generator<'_> {
    pub(super) fn block(&mut self, outer: &[Index], depth: u32) -> Text {
        let known = self.temporaries.len();
        let count = [1, 1, 2, 2, 3, 4][self.rng.usize(..if outer.is_empty() { 6 } else { 5 })];
        let mut statements = Vec::new();
        for left in (0..count).rev() {
            statements.push(self.statement(outer, depth, left == 0).optional());
            if left > 0 && outer.iter().all(|index| index.1 == TIME) && self.chance(12) {
                statements.push(text!["gbarrier;\n"].optional());
            }
        }
        self.temporaries.truncate(known);
        Text::Joined(statements)
    }

    fn statement(&mut self, outer: &[Index], depth: u32, is_last: bool) -> Text {
        let mut scope = outer.to_vec();
        for index in self.usual.clone() {
            if !scope.contains(&index) && self.chance(88) {
                scope.push(index);
            }
        }
        let size = self.rng.u32(1..=3);
        if self.chance(self.atomics) {
            return self.atomic(&scope, size - 1);
        }
        match self.rng.u32(..100) {
            0..14 if depth > 0 => {
                let own = self.usual.iter().find(|index| !outer.contains(index)).cloned();
                let time = ("t".to_owned(), TIME);
                let index = own.filter(|_| self.chance(45)).unwrap_or(time);
                if outer.contains(&index) {
                    return self.statement(outer, depth - 1, is_last);
                }
                let head =
                    text!["for ", index.0.clone(), if self.chance(20) { ".rev()" } else { "" }];
                let body = self.block(&[outer, &[index]].concat(), depth - 1);
                let wait = if outer.is_empty() && self.chance(25) { "gbarrier;\n" } else { "" };
                text![head, " {\n", body, text![wait].optional(), "}\n"]
            }
            14..21 if depth > 0 => {
                let (test, then) = (self.condition(&scope), self.block(&scope, 0));
                let otherwise = match self.chance(35) {
                    true => text![" else {\n", self.block(&scope, 0), "}"].optional(),
                    false => text![],
                };
                text!["if ", test, " {\n", then, "}", otherwise, "\n"]
            }
            21..24 => {
                let (first, second) = (self.target(&scope).1, self.target(&scope).1);
                let a = self.expr(&scope, 1).fit(self.rng, first.ty).text;
                let b = self.expr(&scope, 0).fit(self.rng, second.ty).text;
                text!["(", first.text, ", ", second.text, ") = (", a, ", ", b, ");\n"]
            }
            24..60 if !is_last => self.definition(outer, scope, size),
            // What is known of a temporary's value would not outlast an update.
            60..72
                if let Some(target) = self.temporary(&scope)
                    && target.whole == Typed::new(text![], target.ty).whole =>
            {
                let value = self.expr(&scope, size - 1);
                let update = self.assignment(target, value, 60).optional();
                text![update, self.statement(outer, 0, true)]
            }
            72..95 if let Some((moved, test)) = self.far_away(&scope) => {
                let (target, value) = (self.target(&moved).1, self.expr(&scope, size - 1));
                text!["if ", test, " { ", self.assignment(target, value, 25), "}\n"]
            }
            _ => {
                let (array, target) = self.target(&scope);
                let mut value = self.expr(&scope, size);
                let recurrence = self.wild().then(|| self.access(&array, &scope));
                for term in self.temporary(&scope).into_iter().chain(recurrence) {
                    value = arithmetic::add(self.rng, term.replaceable(), value);
                }
                let line = self.assignment(target, value, 25);
                // The compiler takes short cuts through statements that repeat.
                let copies = if size == 1 && self.chance(8) { 4 } else { 1 };
                Text::Joined(vec![line.optional(); copies])
            }
        }
    }

    /// It is a compound assignment `updates` times in a hundred.
    fn assignment(&mut self, target: Typed, value: Typed, updates: u32) -> Text {
        let target = if self.chance(12) { target.lane(self.rng).real(self.rng) } else { target };
        let value = value.fit(self.rng, target.ty);
        let operator = match self.chance(updates) {
            false => " = ",
            true if is_inexact(target.ty) || is_inexact(value.ty) || self.chance(60) => " += ",
            true => one_of(self.rng, &[" -= ", " *= ", " ^= ", " |= ", " &= ", " <<= ", " >>= "]),
        };
        text![target.text, operator, value.text, ";\n"]
    }

    fn atomic(&mut self, scope: &[Index], size: u32) -> Text {
        let mut array = self.array(&[Kind::InPlace, Kind::Output], scope, false, 25);
        let scalar = match array.ty.scalar() {
            Scalar::Bool => Scalar::U8,
            Scalar::C64 => Scalar::C32,
            scalar => scalar,
        };
        let ty = Type::Scalar(scalar);
        if ty != array.ty || scalar.is_complex() || scalar.is_float() && self.chance(70) {
            array = self.declare(Kind::Tally, array.axes, array.halo);
            array.ty = ty;
            *self.arrays.last_mut().expect("it was just declared") = array.clone();
        }
        let wildness = std::mem::replace(&mut self.wildness, 50);
        let target = self.access(&array, scope).text;
        self.wildness = wildness;
        let operand = self.expr(scope, size);
        arithmetic::atomic(self.rng, target, ty, array.kind == Kind::Tally, operand)
    }

    fn definition(&mut self, outer: &[Index], scope: Vec<Index>, size: u32) -> Text {
        let mut value = self.expr(&scope, size);
        if self.chance(50) {
            value = Typed::new(value.text, value.ty);
        }
        let mut subscripts: Vec<Index> = scope[outer.len()..].to_vec();
        let is_array = self.chance(50);
        subscripts.retain(|index| is_array && index.1 >= 2);
        let name = self.name("s");
        let indices: Vec<&str> = subscripts.iter().map(|index| index.0.as_str()).collect();
        let head = match indices[..] {
            [] => format!("let {name}"),
            _ => format!("let {name}[{}]", indices.join(", ")),
        };
        let stated = format!("{head}: {} = $0;\n", value.ty);
        let written = if self.chance(70) { stated.clone() } else { format!("{head} = $0;\n") };
        let line = Text::spelled(written, stated, [value.text]);
        let value = Typed { text: text![name], ..value };
        self.temporaries.push(Temporary { value, scope, subscripts });
        line
    }
}
