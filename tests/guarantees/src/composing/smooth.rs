//! Random kernels that have derivatives, but for a few kinks. They all have one signature.

use fastrand::Rng;

pub const INPUTS: &str = "a: [f64; n + 2], b: [f64; n + 2], c: [f64; n, m], q: [c64; n], g: [f64x2; m], \
    s: f64, ix: [i32; n], rows: [i32; n + 1], p: usize";
pub const FLOATS: [&str; 7] = ["a", "b", "c", "q", "g", "s", "x"];

const DOMAINS: &str = "assume n >= 1 and m >= 1;
domain { [t, h, i, j, k, l, d, v]: 0 <= t < p and 0 <= h < 70 and 0 <= i, k < n and 0 <= j, l < m \
    and 0 <= d < 3 and 0 <= v < n + 2 };
domain { [e]: 0 <= e <= i };
domain { [r]: rows[i] <= r < rows[i + 1] };
";

struct Generator<'r> {
    rng: &'r mut Rng,
    /// As they are written, with `#` for a subscript below `n`.
    temporaries: Vec<String>,
    rules: Vec<String>,
    count: usize,
}

/// What follows the kernel's name.
pub fn kernel(rng: &mut Rng) -> String {
    let mut generator = Generator { rng, temporaries: Vec::new(), rules: Vec::new(), count: 0 };
    let body = generator.block(&[], 2) + &generator.statement(&[], 0);
    let outputs = "y: [f64; n + 2], z: [f64; n, m], w: f64, u: [c64; n]";
    let rules = generator.rules.concat();
    format!("({INPUTS}, x: mut [f64; n + 2]) -> ({outputs});\n{DOMAINS}{rules}{body}")
}

fn with<'a>(scope: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    scope.iter().chain(more.iter().filter(|index| !scope.contains(index))).copied().collect()
}

impl Generator<'_> {
    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[self.rng.usize(..items.len())]
    }

    fn among(&mut self, scope: &[&str], wanted: &[&str]) -> String {
        let found = Vec::from_iter(scope.iter().filter(|index| wanted.contains(index)));
        self.rng.choice(found).map_or("0".into(), |index| index.to_string())
    }

    /// Below `n`.
    fn row(&mut self, scope: &[&str]) -> String {
        let at = self.among(scope, &["i", "k", "e", "o"]);
        match self.rng.u32(..24) {
            0 => format!("n - 1 - {at}"),
            1 => format!("{at} / 2"),
            2 => format!("max({at} - 1, 0)"),
            3 => format!("min({at} + 1, n - 1)"),
            4 => format!("ix[{at}]"),
            5 => format!("2 * ({at} / 2)"),
            _ => at,
        }
    }

    /// Below `n + 2`.
    fn place(&mut self, scope: &[&str]) -> String {
        match self.rng.u32(..12) {
            0..6 if scope.contains(&"r") => "r".into(),
            0..8 if scope.contains(&"v") => "v".into(),
            0..8 if scope.contains(&"d") => format!("{} + d", self.row(scope)),
            0 if scope.contains(&"t") => "t % 2".into(),
            0..5 => format!("{} + {}", self.row(scope), self.rng.u32(1..3)),
            _ => self.row(scope),
        }
    }

    fn element(&mut self, name: &str, scope: &[&str]) -> String {
        match name {
            "c" | "z" => format!("{name}[{}, {}]", self.row(scope), self.among(scope, &["j", "l"])),
            "s" | "w" => name.into(),
            "q" | "u" => format!("{name}[{}]", self.row(scope)),
            _ => format!("{name}[{}]", self.place(scope)),
        }
    }

    fn complex(&mut self, scope: &[&str], depth: u32) -> String {
        let name = self.pick(&["q", "q", "u"]);
        let leaf = self.element(name, scope);
        match self.rng.u32(..if depth == 0 { 1 } else { 6 }) {
            0 => leaf,
            1 => format!("complex({}, {})", self.value(scope, depth - 1), self.value(scope, 0)),
            2 => format!("conj({leaf}) * {}", self.complex(scope, depth - 1)),
            3 => format!("({}) / (9 + {leaf})", self.complex(scope, depth - 1)),
            4 => format!("{}(0.3 * {leaf} + 2)", self.pick(&["exp", "sqrt", "log", "sin", "tanh"])),
            _ => format!("{leaf} * {}", self.value(scope, depth - 1)),
        }
    }

    fn test(&mut self, scope: &[&str]) -> String {
        match self.rng.u32(..4) {
            0 => format!("{} > 0", self.among(scope, &["i", "j", "t", "k"])),
            1 => format!("{} % 2 == 0", self.among(scope, &["i", "j", "t", "k"])),
            _ => format!("{} < 0.1234", self.value(scope, 0)),
        }
    }

    fn value(&mut self, scope: &[&str], depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        match self.rng.u32(if depth == 0 { 0..30 } else { 22..100 }) {
            0..8 if !self.temporaries.is_empty() && !scope.contains(&"o") => {
                let written = self.temporaries[self.rng.usize(..self.temporaries.len())].clone();
                written.replace('#', &self.row(scope))
            }
            8 => format!("{}.{}", self.element("q", scope), self.pick(&["re", "im"])),
            9 => format!("g[{}].s1", self.among(scope, &["j", "l"])),
            0..30 => {
                let name = self.pick(&["a", "a", "b", "c", "c", "s", "x", "x", "y", "y", "z", "w"]);
                self.element(name, scope)
            }
            30..58 => {
                let sign = self.pick(&["+", "-", "*", "*"]);
                format!("({} {sign} {})", self.value(scope, inner), self.value(scope, inner))
            }
            58..66 => format!(
                "{}({})",
                self.pick(&["sin", "tanh", "abs", "atan", "-"]),
                self.value(scope, inner)
            ),
            66..69 => {
                format!("({} / (2 + cos({})))", self.value(scope, inner), self.value(scope, 0))
            }
            69..72 => format!(
                "{}({}, {})",
                self.pick(&["min", "max"]),
                self.value(scope, inner),
                self.value(scope, 0)
            ),
            72..77 => {
                let (test, then) = (self.test(scope), self.value(scope, inner));
                format!("(if {test} {{ {then} }} else {{ {} }})", self.value(scope, 0))
            }
            77..80 => format!("({}).{}", self.complex(scope, depth), self.pick(&["re", "im"])),
            80 => {
                let lanes = format!("g[{}]", self.among(scope, &["j", "l"]));
                format!("dot(max({lanes}, f64x2({})), {lanes})", self.value(scope, inner))
            }
            81..87 => self.rule(scope, inner),
            _ => self.reduction(scope, inner),
        }
    }

    fn rule(&mut self, scope: &[&str], depth: u32) -> String {
        if self.rules.is_empty() || self.rng.bool() {
            let body = self.value(&["o"], depth);
            self.rules.push(format!("f{}(o) := {body};\n", self.rules.len()));
        }
        let rule = self.rules.len() - 1 - self.rng.usize(..self.rules.len().min(2));
        let mut used = || format!("f{rule}({})", self.row(scope));
        format!("({} * {})", used(), used())
    }

    fn reduction(&mut self, scope: &[&str], depth: u32) -> String {
        let mut free = vec![&["k"][..], &["l"], &["d"], &["k", "l"], &["k"]];
        free.extend([&["e"][..], &["r"]].into_iter().filter(|_| scope.contains(&"i")));
        free.retain(|indices| indices.iter().all(|index| !scope.contains(index)));
        let Some(indices) = self.rng.choice(free) else { return self.value(scope, 0) };
        let (list, mut term) = (indices.join(", "), self.value(&with(scope, indices), depth));
        // Every corrupt row must give one result, so each has to leave an array.
        if indices == ["r"] {
            term = format!("({term} * b[r])");
        }
        match self.pick(&["sum", "sum", "sum", "product", "reduce_max", "reduce_min"]) {
            "sum" => format!("(0.5 * sum([{list}], {term}))"),
            "product" => format!("product([{list}], sin({term}))"),
            extreme => format!("tanh({extreme}([{list}], {term}))"),
        }
    }

    fn block(&mut self, outer: &[&str], depth: u32) -> String {
        let known = self.temporaries.len();
        let statements =
            String::from_iter((0..self.rng.u32(1..4)).map(|_| self.statement(outer, depth)));
        self.temporaries.truncate(known);
        statements
    }

    fn statement(&mut self, outer: &[&str], depth: u32) -> String {
        let name = self.pick(&["y", "y", "x", "x", "z", "w"]);
        let own = match (name, self.rng.u32(..10)) {
            ("z", _) | (_, 0) => &["i", "j"][..],
            ("w", 1..7) => &[],
            (_, 1 | 2) if !outer.contains(&"i") => &["v"],
            _ => &["i"],
        };
        let (scope, size) = (with(outer, own), self.rng.u32(..3));
        let target = self.element(name, &scope);
        match self.rng.u32(if depth > 0 { 0..100 } else { 32..100 }) {
            0..25 => match self.pick(&["t", "t", "t", "t", "i", "i", "j", "h"]) {
                index if outer.contains(&index) || index == "h" && outer.contains(&"t") => {
                    self.statement(outer, 0)
                }
                index => {
                    let (way, body) = (
                        self.pick(&["", "", "", ".rev()"]),
                        self.block(&with(outer, &[index]), depth - 1),
                    );
                    format!("for {index}{way} {{\n{body}}}\n")
                }
            },
            25..32 => {
                let (test, then) = (self.test(&with(outer, &["i"])), self.block(outer, 0));
                format!("if {test} {{\n{then}}} else {{\n{}}}\n", self.block(outer, 0))
            }
            32..46 => {
                self.count += 1;
                let (name, is_array) =
                    (format!("t{}", self.count), !outer.contains(&"i") && self.rng.bool());
                let value = self.value(&with(outer, if is_array { &["i"] } else { &[] }), size);
                self.temporaries.push(format!("{name}{}", if is_array { "[#]" } else { "" }));
                format!("let {name}{} = {value};\n", if is_array { "[i]" } else { "" })
            }
            46..52 if !self.temporaries.is_empty() => {
                let written = self.temporaries[self.rng.usize(..self.temporaries.len())].clone();
                format!(
                    "{} = sin({});\n",
                    written.replace('#', &self.row(&scope)),
                    self.value(&scope, size)
                )
            }
            52..56 => {
                let other = self.element("x", &scope);
                format!("({target}, {other}) = ({other}, sin({}));\n", self.value(&scope, size))
            }
            56..60 => {
                format!("{} = sin(0.3 * {});\n", self.element("u", &scope), self.complex(&scope, 1))
            }
            60..64 => format!("atomic {target} += 0.3 * sin({});\n", self.value(&scope, size)),
            64..66 => format!("atomic {target} = max({target}, sin({}));\n", self.value(&scope, 0)),
            66..76 => format!(
                "{target} {} 0.3 * sin({});\n",
                self.pick(&["+=", "-="]),
                self.value(&scope, size)
            ),
            76..80 => format!("{target} *= cos({});\n", self.value(&scope, size)),
            _ => format!("{target} = sin({});\n", self.value(&scope, size)),
        }
    }
}
