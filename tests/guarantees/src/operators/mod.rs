//! Ordinary operators, varied as users vary them, each with sizes that fill a device. They guard the
//! automatic scheduler against being fitted to the benchmark.

mod families;

use fastrand::Rng;

/// The most elements in an array, and the most multiply-adds in all.
const ELEMENTS: f64 = 1e8;
const STEPS: f64 = 1e11;

#[derive(Debug)]
pub struct Operator {
    pub family: &'static str,
    /// With the comments that `kernel-bench time` reads.
    pub text: String,
    pub sizes: Vec<(String, i64)>,
    /// The multiply-adds that no schedule can avoid.
    pub steps: f64,
}

impl Operator {
    pub fn draw(seed: u64) -> Operator {
        let (family, write) = families::ALL[seed as usize % families::ALL.len()];
        let mut rng = Rng::with_seed(seed);
        let ty = ["f32", "f32", "f64", "f64", "i32"][rng.usize(..5)];
        let mut writer = Writer { rng, ty, ..Writer::default() };
        write(&mut writer);
        writer.finish(family)
    }
}

/// A position in [`Writer::axes`].
type AxisId = usize;

struct Axis {
    /// `None` for a long one, which takes what room there is.
    length: Option<i64>,
    /// Whether the text says the length, or has a size.
    is_fixed: bool,
}

#[derive(Default)]
struct Writer {
    rng: Rng,
    ty: &'static str,
    axes: Vec<Axis>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    body: Vec<String>,
    /// How to fill the inputs that hold integers.
    fills: Vec<String>,
    /// The axes of each array, and of each nest of loops with its multiply-adds for each point.
    arrays: Vec<Vec<AxisId>>,
    nests: Vec<(Vec<AxisId>, f64)>,
}

fn index(axis: AxisId) -> String {
    format!("i{axis}")
}

fn indices(axes: &[AxisId]) -> String {
    Vec::from_iter(axes.iter().map(|axis| index(*axis))).join(", ")
}

impl Writer {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn axis(&mut self, length: Option<i64>, is_fixed: bool) -> AxisId {
        self.axes.push(Axis { length, is_fixed });
        self.axes.len() - 1
    }

    fn long(&mut self) -> AxisId {
        self.axis(None, false)
    }

    fn short(&mut self) -> AxisId {
        let (length, is_fixed) =
            (self.pick(&[2, 3, 5, 8, 10, 16, 27, 33, 64, 100]), self.chance(60));
        self.axis(Some(length), is_fixed)
    }

    /// The first is long, and the others may be.
    fn some_axes(&mut self, count: usize) -> Vec<AxisId> {
        (0..count)
            .map(|at| if at > 0 && self.chance(45) { self.short() } else { self.long() })
            .collect()
    }

    fn shuffled(&mut self, axes: &[AxisId], percent: u32) -> Vec<AxisId> {
        let mut axes = axes.to_vec();
        if self.chance(percent) {
            self.rng.shuffle(&mut axes);
        }
        axes
    }

    fn extent(&self, axis: AxisId) -> String {
        match self.axes[axis] {
            Axis { length: Some(length), is_fixed: true } => length.to_string(),
            _ => format!("n{axis}"),
        }
    }

    fn declaration(&mut self, name: &str, ty: &str, axes: &[AxisId], margin: i64) -> String {
        self.arrays.push(axes.to_vec());
        let margin = if margin > 0 { format!(" + {margin}") } else { String::new() };
        let extents = Vec::from_iter(axes.iter().map(|axis| self.extent(*axis) + &margin));
        format!("{name}: [{ty}; {}]", extents.join(", "))
    }

    /// Declares an input, and gives its element at the axes' own indices.
    fn input(&mut self, name: &str, axes: &[AxisId]) -> String {
        self.input_with_margin(name, axes, 0);
        format!("{name}[{}]", indices(axes))
    }

    fn input_with_margin(&mut self, name: &str, axes: &[AxisId], margin: i64) {
        let declaration = self.declaration(name, self.ty, axes, margin);
        self.inputs.push(declaration);
        self.fills.extend((self.ty == "i32").then(|| format!("{name} = h % 7")));
    }

    /// The same for positions along the first axis, each near its own as in a mesh.
    fn neighbours(&mut self, name: &str, axes: &[AxisId]) -> String {
        let declaration = self.declaration(name, "i32", axes, 0);
        self.inputs.push(declaration);
        let row = Vec::from_iter(axes[1..].iter().map(|axis| self.extent(*axis))).join(" / ");
        self.fills.push(format!("{name} = (i / {row} + h % 512) % {}", self.extent(axes[0])));
        format!("{name}[{}]", indices(axes))
    }

    fn output(&mut self, name: &str, axes: &[AxisId]) -> String {
        let declaration = self.declaration(name, self.ty, axes, 0);
        self.outputs.push(declaration);
        format!("{name}[{}]", indices(axes))
    }

    /// Stores a value, perhaps with an epilogue, and perhaps adds a statement that reads it.
    fn store(&mut self, axes: &[AxisId], value: &str) {
        let out = self.output("out", axes);
        let value = match self.rng.u32(..10) {
            0 | 1 => format!("max({value} + {}, 0)", self.input("bias", &axes[axes.len() - 1..])),
            2 => format!("2 * ({value}) + {}", self.input("old", axes)),
            _ => value.to_owned(),
        };
        self.body.push(format!("{out} = {value};"));
        if self.chance(12) {
            let squares = self.output("squares", axes);
            self.body.push(format!("{squares} = {out} * {out};"));
        }
    }

    fn finish(mut self, family: &'static str) -> Operator {
        let points = |axes: &[AxisId], long: i64| -> f64 {
            axes.iter().map(|axis| self.axes[*axis].length.unwrap_or(long) as f64).product()
        };
        let steps =
            |long| self.nests.iter().map(|(axes, each)| points(axes, long) * each).sum::<f64>();
        let fits = |long: &i64| {
            steps(*long) <= STEPS && self.arrays.iter().all(|axes| points(axes, *long) <= ELEMENTS)
        };
        let lengths = (2..54).map(|step| (2 + step % 2) << (step / 2));
        let long =
            lengths.take_while(fits).last().unwrap_or(4) + [0, 0, 1, -1][self.rng.usize(..4)];
        let free = self.axes.iter().enumerate().filter(|(_, axis)| !axis.is_fixed);
        let sizes =
            Vec::from_iter(free.map(|(at, axis)| (format!("n{at}"), axis.length.unwrap_or(long))));
        let given = Vec::from_iter(sizes.iter().map(|(name, value)| format!("{name} = {value}")));
        let comments = [
            format!("sizes: {}", given.join(", ")),
            format!("flops: {}", (2.0 * steps(long)) as u64),
        ]
        .into_iter()
        .chain(self.fills.iter().map(|fill| format!("fill: {fill}")));
        let comments = String::from_iter(comments.map(|comment| format!("// {comment}\n")));
        let all = Vec::from_iter(0..self.axes.len());
        let bounds =
            all.iter().map(|axis| format!("0 <= {} < {}", index(*axis), self.extent(*axis)));
        let text = format!(
            "{comments}kernel Varied({}) -> ({});\ndomain {{ [{}]: {} }};\n{}\n",
            self.inputs.join(", "),
            self.outputs.join(", "),
            indices(&all),
            Vec::from_iter(bounds).join(" and "),
            self.body.join("\n"),
        );
        Operator { family, text, sizes, steps: steps(long) }
    }
}
