//! Random kernels over integers: maps, stencils, recurrences, reductions, temporaries,
//! conditionals, gathers and scatters, on rectangular, triangular, strided and sparse domains.

use crate::text::{Text, text};
use fastrand::Rng;

/// An index and the axis that it runs along.
type Index = (String, usize);

/// For each axis: its size, its statements' index and its reductions' index.
const AXES: [[&str; 3]; 4] = [["p", "t", ""], ["K", "e", ""], ["n", "i", "k"], ["m", "j", "l"]];
const TIME: usize = 0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Input,
    /// An input whose elements are subscripts.
    Indices,
    InPlace,
    Output,
}

#[derive(Clone)]
struct Array {
    name: String,
    kind: Kind,
    axes: Vec<usize>,
    /// How far it extends past each axis.
    halo: usize,
}

#[derive(Clone)]
struct Temporary {
    name: String,
    /// The indices in scope at its `let`, and those of them that are its subscripts.
    scope: Vec<Index>,
    subscripts: Vec<Index>,
}

struct Generator<'r> {
    rng: &'r mut Rng,
    /// How often, in a hundred, an access is one that ties iterations together.
    wildness: u32,
    extents: Vec<String>,
    arrays: Vec<Array>,
    temporaries: Vec<Temporary>,
    rules: Vec<(String, Vec<usize>)>,
    definitions: Vec<Text>,
    /// The indices that each statement tends to have.
    usual: Vec<Index>,
    names: usize,
}

/// Everything but the `transforms` block.
pub fn kernel(rng: &mut Rng) -> Text {
    let extent = |axis: &[&str; 3]| match rng.u32(..100) < if axis[2].is_empty() { 55 } else { 40 }
    {
        true => axis[0].to_owned(),
        false => [2, 3, 4, 4, 5, 6, 8, 8][rng.usize(..if axis[2].is_empty() { 4 } else { 8 })]
            .to_string(),
    };
    let extents = AXES.iter().map(extent).collect();
    let wildness = [0, 0, 5, 15, 40][rng.usize(..5)];
    let usual = [&[2][..], &[2, 3], &[2, 3], &[1, 2], &[1, 2, 3]][rng.usize(..5)];
    let usual = usual.iter().map(|axis| (AXES[*axis][1].to_owned(), *axis)).collect();
    let mut generator = Generator {
        rng,
        wildness,
        extents,
        arrays: Vec::new(),
        temporaries: Vec::new(),
        rules: Vec::new(),
        definitions: Vec::new(),
        usual,
        names: 0,
    };
    let domain = generator.domain();
    let body = generator.block(&[], 2);
    text![generator.signature(), domain, Text::Joined(generator.definitions), body]
}

impl Generator<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn wild(&mut self) -> bool {
        self.chance(self.wildness)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn signature(&self) -> Text {
        let declare = |array: &Array| {
            let extent = |axis: &usize| match array.halo {
                0 => self.extents[*axis].clone(),
                halo => format!("{} + {halo}", self.extents[*axis]),
            };
            let shape = array.axes.iter().map(extent).collect::<Vec<_>>().join(", ");
            let mutable = if array.kind == Kind::InPlace { "mut " } else { "" };
            text![format!("{}: {mutable}[i32; {shape}], ", array.name)].optional()
        };
        let list = |outputs: bool| {
            let arrays = self.arrays.iter().filter(|each| (each.kind == Kind::Output) == outputs);
            Text::Joined(arrays.map(declare).collect())
        };
        let sizes = AXES.iter().filter(|axis| self.extents.iter().any(|each| each == axis[0]));
        let sizes: String = sizes.map(|axis| format!("{}: usize, ", axis[0])).collect();
        let outputs = match self.arrays.iter().any(|array| array.kind == Kind::Output) {
            true => text![" -> (", list(true), ")"].optional(),
            false => text![],
        };
        text!["kernel Random(", list(false), sizes, "alpha: i32)", outputs, ";\n"]
    }

    fn domain(&mut self) -> Text {
        let mut bounds = Vec::new();
        for (axis, [_, own, reduced]) in AXES.into_iter().enumerate() {
            let indices = if reduced.is_empty() { own.into() } else { format!("{own}, {reduced}") };
            let start = u8::from(self.chance(8));
            bounds.push(format!("{start} <= {indices} < {}", self.extents[axis]));
        }
        let mut parts = vec![text!["domain { [t, e, i, j, k, l]: ", bounds.join(" and ")]];
        let shapes = [
            "j <= i",
            "k < i",
            "l >= j",
            "i mod 2 = 0",
            "i + j >= 2",
            "k <= t",
            "(j + l) mod 3 = 1",
        ];
        for shape in shapes {
            if self.chance(5) {
                parts.push(text![" and ", shape].optional());
            }
        }
        if self.chance(8) {
            let rows = self.declare(Kind::Indices, vec![2], 2).name;
            let index = if self.chance(70) { "l" } else { "j" };
            parts.push(text![format!(" and {rows}[i] <= {index} < {rows}[i + 1]")].optional());
        }
        parts.push(text![" };\n"]);
        if self.extents[2] == "n" && self.chance(25) {
            let fact = if self.chance(50) { "n >= 1" } else { "n % 4 == 0" };
            parts.push(text!["assume ", fact, ";\n"].optional());
        }
        Text::Joined(parts)
    }

    fn declare(&mut self, kind: Kind, axes: Vec<usize>, halo: usize) -> Array {
        let stem = match kind {
            Kind::Input => "a",
            Kind::Indices => "ix",
            Kind::InPlace => "x",
            Kind::Output => "y",
        };
        let array = Array { name: self.name(stem), kind, axes, halo };
        self.arrays.push(array.clone());
        array
    }

    /// An array with one axis for each of some of the indices, or for all of them.
    fn array(&mut self, kinds: &[Kind], scope: &[Index], all: bool, reuse: u32) -> Array {
        let axes: Vec<usize> = scope.iter().map(|index| index.1).collect();
        let fits = |array: &&Array| {
            kinds.contains(&array.kind)
                && array.axes.iter().all(|axis| axes.contains(axis))
                && (!all || axes.iter().all(|axis| array.axes.contains(axis)))
        };
        let known: Vec<Array> = self.arrays.iter().filter(fits).cloned().collect();
        if let Some(array) = self.pick(&known).filter(|_| self.chance(reuse)) {
            return array;
        }
        let mut axes: Vec<usize> = axes.into_iter().filter(|_| all || self.chance(70)).collect();
        if self.chance(25) {
            self.rng.shuffle(&mut axes);
        }
        axes.truncate(if all { 4 } else { 3 });
        let halo = if axes.is_empty() || self.chance(45) { 2 } else { 0 };
        if axes.is_empty() {
            axes.push(self.pick(scope).map_or(2, |index| index.1));
        }
        let kind = self.pick(kinds).expect("some kind is asked for");
        self.declare(kind, axes, halo)
    }

    fn along(&mut self, axis: usize, scope: &[Index], unused: &mut Vec<Index>) -> Option<String> {
        let at = unused.iter().rposition(|index| index.1 == axis);
        let any: Vec<Index> = scope.iter().filter(|index| index.1 == axis).cloned().collect();
        match at.filter(|_| self.chance(85)) {
            Some(at) => Some(unused.remove(at).0),
            None => self.pick(&any).map(|index| index.0),
        }
    }

    fn access(&mut self, array: &Array, scope: &[Index]) -> Text {
        let mut unused = scope.to_vec();
        let mut parts = vec![text![array.name.clone(), "["]];
        for (position, axis) in array.axes.iter().enumerate() {
            let free = if array.kind == Kind::Input { self.chance(30) } else { self.wild() };
            let index = self.along(*axis, scope, &mut unused);
            let subscript = match (index, self.rng.u32(..if free { 12 } else { 1 })) {
                (None, _) if array.halo > 0 => text![self.rng.usize(..array.halo).to_string()],
                (None, _) => text!["alpha & 1"],
                (Some(index), 1..=7) if array.halo > 0 => {
                    text![index, text![format!(" + {}", self.rng.usize(1..=array.halo))].optional()]
                }
                (Some(index), 7 | 8) => text![format!("{} - 1 - {index}", self.extents[*axis])],
                (Some(index), 9) => text![format!("{index} / 2")],
                (Some(_), 10 | 11) if array.kind != Kind::Indices => {
                    let indices = self.array(&[Kind::Indices], scope, false, 60);
                    self.access(&indices, scope)
                }
                (Some(index), _) => text![index],
            };
            parts.push(text![if position == 0 { "" } else { ", " }, subscript]);
        }
        text![Text::Joined(parts), "]"]
    }

    fn temporary(&mut self, scope: &[Index]) -> Option<Text> {
        let visible = |each: &&Temporary| {
            let reachable = |index: &Index| match each.subscripts.contains(index) {
                true => scope.iter().any(|other| other.1 == index.1),
                false => scope.contains(index),
            };
            each.scope.iter().all(reachable)
        };
        let known: Vec<Temporary> = self.temporaries.iter().filter(visible).cloned().collect();
        let Temporary { name, subscripts, .. } = self.pick(&known)?;
        if subscripts.is_empty() {
            return Some(text![name]);
        }
        let mut unused = scope.to_vec();
        let mut indices = Vec::new();
        for (_, axis) in subscripts {
            let index = self.along(axis, scope, &mut unused)?;
            indices.push(match self.rng.u32(..100) {
                0..15 => format!("{} - 1 - {index}", self.extents[axis]),
                15..18 => format!("({index} * {index}) % 2"),
                _ => index,
            });
        }
        Some(text![format!("{name}[{}]", indices.join(", "))])
    }

    fn rule(&mut self, scope: &[Index], depth: u32) -> Option<Text> {
        let fits = |rule: &&(String, Vec<usize>)| {
            rule.1.iter().all(|axis| scope.iter().any(|index| index.1 == *axis))
        };
        let known: Vec<_> = self.rules.iter().filter(fits).cloned().collect();
        let (name, axes) = match self.pick(&known).filter(|_| self.chance(50)) {
            Some(rule) => rule,
            None => {
                let mut axes: Vec<usize> = scope.iter().map(|index| index.1).collect();
                axes.sort_unstable();
                axes.dedup();
                axes.retain(|axis| !AXES[*axis][2].is_empty() || self.chance(60));
                if axes.is_empty() {
                    return None;
                }
                let params: Vec<Index> =
                    axes.iter().map(|axis| (format!("q{axis}"), *axis)).collect();
                let temporaries = std::mem::take(&mut self.temporaries);
                let body = self.expr(&params, depth);
                self.temporaries = temporaries;
                let name = self.name("f");
                let params: Vec<String> = params.into_iter().map(|param| param.0).collect();
                let head = format!("{name}({}) := ", params.join(", "));
                self.definitions.push(text![head, body, ";\n"].optional());
                self.rules.push((name.clone(), axes.clone()));
                (name, axes)
            }
        };
        let mut unused = scope.to_vec();
        let args: Option<Vec<_>> =
            axes.iter().map(|a| self.along(*a, scope, &mut unused)).collect();
        Some(text![format!("{name}({})", args?.join(", "))])
    }

    fn reduction(&mut self, scope: &[Index], depth: u32) -> Option<Text> {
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
        let body = self.expr(&[scope, &bound].concat(), depth);
        Some(match self.rng.u32(..16) {
            0 => text!["product(", names, ", ", body, ")"],
            1 => text!["reduce_max(", names, ", ", body, ")"],
            2 => text!["reduce_min(", names, ", ", body, ")"],
            3 => text!["(any(", names, ", ", body, " > 3) as i32)"],
            4 if bound.len() == 1 => text!["(argmax(", names, ", ", body, ").1 as i32)"],
            _ => text!["sum(", names, ", ", body, ")"],
        })
    }

    fn condition(&mut self, scope: &[Index]) -> Text {
        let (first, second) = (self.pick(scope), self.pick(scope));
        match (self.rng.u32(..8), first, second) {
            (0, Some(a), Some(b)) if a != b => text![format!("{} <= {}", a.0, b.0)],
            (1, Some(a), _) => text![format!("{} >= 2", a.0)],
            (2, Some(a), _) => text![format!("{} % 2 == 0", a.0)],
            (3, Some(a), _) => text![format!("{} < 3 && ", a.0), self.expr(scope, 0), " > 0"],
            _ => text![self.expr(scope, 0), " > 1"],
        }
    }

    fn expr(&mut self, scope: &[Index], depth: u32) -> Text {
        let inner = depth.saturating_sub(1);
        let drawn = match if depth == 0 { self.rng.u32(..40) } else { self.rng.u32(25..100) } {
            0..2 => self.pick(scope).map(|index| text!["(", index.0, " as i32)"]),
            2 => Some(text!["alpha"]),
            3..13 | 25..30 => self.temporary(scope),
            40..56 => self.reduction(scope, inner),
            56..64 => self.rule(scope, inner),
            64..70 => self.rule(scope, depth),
            70..75 => {
                let (test, then) = (self.condition(scope), self.expr(scope, inner));
                Some(text!["(if ", test, " { ", then, " } else { ", self.expr(scope, 0), " })"])
            }
            75..100 => {
                let operators = [" + ", " + ", " + ", " * ", " * ", " * ", " - ", " ^ "];
                let operator = if self.chance(2) { " / " } else { operators[self.rng.usize(..8)] };
                Some(text!["(", self.expr(scope, inner), operator, self.expr(scope, inner), ")"])
            }
            _ => None,
        };
        let load = || {
            let written = self.chance(30)
                && self.arrays.iter().any(|a| a.kind == Kind::Output || a.kind == Kind::InPlace);
            let array = match written {
                true => {
                    let all = !self.wild() && self.chance(70);
                    self.array(&[Kind::InPlace, Kind::Output], scope, all, 95)
                }
                false => self.array(&[Kind::Input], scope, false, 55),
            };
            self.access(&array, scope)
        };
        drawn.unwrap_or_else(load).or("alpha")
    }

    fn target(&mut self, scope: &[Index]) -> (Array, Text) {
        let mut own = scope.to_vec();
        own.retain(|index| index.1 != TIME || self.chance(25));
        let all = !self.wild();
        let array = self.array(&[Kind::InPlace, Kind::Output], &own, all, 50);
        let access = self.access(&array, scope);
        (array, access)
    }

    fn block(&mut self, outer: &[Index], depth: u32) -> Text {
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
            21..27 => {
                let array = self.array(&[Kind::InPlace, Kind::Output], &scope, false, 25);
                let wildness = std::mem::replace(&mut self.wildness, 50);
                let target = self.access(&array, &scope);
                self.wildness = wildness;
                text!["atomic ", target, " += ", self.expr(&scope, size - 1), ";\n"]
            }
            27..30 => {
                let (first, second) = (self.target(&scope).1, self.target(&scope).1);
                let values = text![self.expr(&scope, 1), ", ", self.expr(&scope, 0)];
                text!["(", first, ", ", second, ") = (", values, ");\n"]
            }
            30..65 if !is_last => self.definition(outer, scope, size),
            65..75 if let Some(target) = self.temporary(&scope) => {
                let operator = if self.chance(60) { " += " } else { " = " };
                let update = text![target, operator, self.expr(&scope, size - 1), ";\n"].optional();
                text![update, self.statement(outer, 0, true)]
            }
            _ => {
                let (array, target) = self.target(&scope);
                let operator = if self.chance(25) { " += " } else { " = " };
                let recurrence = match self.wild() {
                    true => text![self.access(&array, &scope), " + "].optional(),
                    false => text![],
                };
                let used = self.temporary(&scope).map_or(text![], |t| text![t, " + "].optional());
                let line =
                    text![target, operator, recurrence, used, self.expr(&scope, size), ";\n"];
                // The compiler takes short cuts through statements that repeat.
                let copies = if size == 1 && self.chance(8) { 4 } else { 1 };
                Text::Joined(vec![line.optional(); copies])
            }
        }
    }

    fn definition(&mut self, outer: &[Index], scope: Vec<Index>, size: u32) -> Text {
        let value = self.expr(&scope, size);
        let mut subscripts: Vec<Index> = scope[outer.len()..].to_vec();
        let is_array = self.chance(50);
        subscripts.retain(|index| is_array && index.1 >= 2);
        let name = self.name("s");
        let indices: Vec<&str> = subscripts.iter().map(|index| index.0.as_str()).collect();
        let head = match indices[..] {
            [] => format!("let {name}: i32 = "),
            _ => format!("let {name}[{}]: i32 = ", indices.join(", ")),
        };
        self.temporaries.push(Temporary { name, scope, subscripts });
        text![head, value, ";\n"]
    }
}
