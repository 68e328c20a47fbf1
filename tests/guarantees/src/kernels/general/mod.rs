//! Arbitrary kernels: maps, stencils, recurrences, reductions, temporaries, conditionals, gathers
//! and scatters, on rectangular, triangular, strided and sparse domains.

mod accesses;
mod expressions;
mod statements;

use super::typed::{self, INTEGERS, Typed};
use super::{chance, one_of, origin, shifted};
use crate::data::LARGEST_SIZE;
use crate::text::{Text, text};
use fastrand::Rng;
use kernel_ir::Type;

/// An index and the axis that it runs along.
type Index = (String, usize);

/// For each axis: its size, its statements' index and its reductions' index.
const AXES: [[&str; 3]; 4] = [["p", "t", ""], ["K", "e", ""], ["n", "i", "k"], ["m", "j", "l"]];
const TIME: usize = 0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An input of small whole numbers.
    Small,
    /// An input of any values of its type.
    Wide,
    /// An input whose elements are subscripts or bounds.
    Indices,
    InPlace,
    Output,
    /// Small whole numbers, which one atomic statement updates and nothing reads.
    Tally,
}

#[derive(Clone)]
struct Array {
    name: String,
    kind: Kind,
    ty: Type,
    axes: Vec<usize>,
    /// How far it extends past each axis.
    halo: usize,
}

#[derive(Clone)]
struct Temporary {
    /// With its name as its text.
    value: Typed,
    /// The indices in scope at its `let`, and those of them that are its subscripts.
    scope: Vec<Index>,
    subscripts: Vec<Index>,
}

#[derive(Clone)]
struct Rule {
    /// With its name as its text.
    value: Typed,
    axes: Vec<usize>,
    /// Whether it reads no array, and so takes any arguments.
    is_total: bool,
}

struct Generator<'r> {
    rng: &'r mut Rng,
    /// How often, in a hundred, an access is one that makes iterations depend on each other.
    wildness: u32,
    /// How often, in a hundred, a statement is atomic.
    atomics: u32,
    /// Whether it has the size `far`. Every use of that has one outcome for all large values.
    has_far: bool,
    types: Vec<Type>,
    /// For each axis, its length and its first index.
    extents: Vec<String>,
    origins: [i64; 4],
    arrays: Vec<Array>,
    scalars: Vec<(String, Type)>,
    temporaries: Vec<Temporary>,
    rules: Vec<Rule>,
    definitions: Vec<Text>,
    /// The indices that each statement tends to have.
    usual: Vec<Index>,
    names: usize,
}

/// Everything between the kernel's name and its `transforms` block.
pub fn kernel(rng: &mut Rng) -> Text {
    let extent = |axis: &[&str; 3]| match chance(rng, if axis[2].is_empty() { 55 } else { 40 }) {
        true => axis[0].to_owned(),
        false => [2, 3, 4, 4, 5, 6, 8, 8][rng.usize(..if axis[2].is_empty() { 4 } else { 8 })]
            .to_string(),
    };
    let extents = AXES.iter().map(extent).collect();
    let usual = one_of(rng, &[&[2][..], &[2], &[2, 3], &[2, 3], &[1, 2], &[1, 2, 3]]);
    let mut generator = Generator {
        wildness: one_of(rng, &[0, 0, 5, 15, 40]),
        atomics: one_of(rng, &[4, 4, 4, 4, 4, 60]),
        has_far: chance(rng, 15),
        types: typed::palette(rng),
        extents,
        origins: [(); 4].map(|()| origin(rng)),
        arrays: Vec::new(),
        scalars: Vec::new(),
        temporaries: Vec::new(),
        rules: Vec::new(),
        definitions: Vec::new(),
        usual: usual.iter().map(|axis| (AXES[*axis][1].to_owned(), *axis)).collect(),
        names: 0,
        rng,
    };
    let domain = generator.domain();
    let body = generator.block(&[], 2);
    text![generator.signature(), domain, Text::Joined(generator.definitions), body]
}

impl Generator<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        chance(self.rng, percent)
    }

    fn wild(&mut self) -> bool {
        self.chance(self.wildness)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    fn some_type(&mut self) -> Type {
        one_of(self.rng, &self.types)
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// How far an index is from the start of its axis.
    fn position(&self, (index, axis): &Index) -> String {
        shifted(index, -self.origins[*axis])
    }

    fn most_points(&self, axis: usize) -> f64 {
        self.extents[axis].parse().unwrap_or(LARGEST_SIZE as f64)
    }

    fn multiple_of_far(&mut self) -> &'static str {
        one_of(self.rng, &["far", "far", "2 * far", "4 * far"])
    }

    fn signature(&self) -> Text {
        let declare = |array: &Array| {
            let extent = |axis: &usize| match array.halo {
                0 => self.extents[*axis].clone(),
                halo => format!("{} + {halo}", self.extents[*axis]),
            };
            let shape = array.axes.iter().map(extent).collect::<Vec<_>>().join(", ");
            let mutable =
                if matches!(array.kind, Kind::InPlace | Kind::Tally) { "mut " } else { "" };
            text![format!("{}: {mutable}[{}; {shape}], ", array.name, array.ty)].optional()
        };
        let list = |outputs: bool| {
            let arrays = self.arrays.iter().filter(|each| (each.kind == Kind::Output) == outputs);
            Text::Joined(arrays.map(declare).collect())
        };
        let sizes = AXES.iter().filter(|axis| self.extents.iter().any(|each| each == axis[0]));
        let sizes = sizes.map(|axis| axis[0]).chain(self.has_far.then_some("far"));
        let sizes: String = sizes.map(|size| format!("{size}: usize, ")).collect();
        let scalars =
            self.scalars.iter().map(|(name, ty)| text![format!("{name}: {ty}, ")].optional());
        let outputs = match self.arrays.iter().any(|array| array.kind == Kind::Output) {
            true => text![" -> (", list(true), ")"].optional(),
            false => text![],
        };
        text![
            "(",
            list(false),
            sizes,
            Text::Joined(scalars.collect()),
            "alpha: i32)",
            outputs,
            ";\n"
        ]
    }

    fn domain(&mut self) -> Text {
        let mut bounds = Vec::new();
        for (axis, [_, own, reduced]) in AXES.into_iter().enumerate() {
            let indices = if reduced.is_empty() { own.into() } else { format!("{own}, {reduced}") };
            let start = self.origins[axis] + i64::from(self.chance(8));
            let end = shifted(&self.extents[axis], self.origins[axis]);
            bounds.push(format!("{start} <= {indices} < {end}"));
        }
        let mut parts = vec![text!["domain { [t, e, i, j, k, l]: ", bounds.join(" and ")]];
        let [t, i, j, k, l] = [("t", TIME), ("i", 2), ("j", 3), ("k", 2), ("l", 3)]
            .map(|(index, axis)| self.position(&(index.to_owned(), axis)));
        let mut shapes = vec![
            (5, format!("{j} <= {i}")),
            (5, "k < i".into()),
            (5, "l >= j".into()),
            (5, "i mod 2 = 0".into()),
            (5, format!("{i} + {j} >= 2")),
            (5, format!("{k} <= {t}")),
            (5, "(j + l) mod 3 = 1".into()),
        ];
        if self.has_far {
            shapes.push((20, format!("k <= i + {}", self.multiple_of_far())));
            shapes.push((15, format!("{l} < {}", self.multiple_of_far())));
            shapes.push((10, format!("{j} >= {i} - {}", self.multiple_of_far())));
        }
        let bounded = one_of(self.rng, &[&l, &l, &j]);
        if self.chance(9) {
            let rows = self.declare(Kind::Indices, vec![2], 2).name;
            shapes.push((100, format!("{rows}[{i}] <= {bounded} < {rows}[{i} + 1]")));
        } else if self.chance(4) {
            let limit = self.name("ix");
            shapes
                .push((100, format!("{bounded} {} {limit}", one_of(self.rng, &["<", "<=", ">="]))));
            self.scalars.push((limit, Type::Scalar(one_of(self.rng, &INTEGERS))));
        }
        for (percent, shape) in shapes {
            if self.chance(percent) {
                parts.push(text![" and ", shape].optional());
            }
        }
        parts.push(text![" };\n"]);
        if self.extents[2] == "n" && self.chance(25) {
            let fact = if self.chance(50) { "n >= 1" } else { "n % 4 == 0" };
            parts.push(text!["assume ", fact, ";\n"].optional());
        }
        Text::Joined(parts)
    }
}
