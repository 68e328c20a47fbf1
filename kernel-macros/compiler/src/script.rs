//! A `transforms` block as written. The parser and the automatic scheduler both make these.

use kernel_ir::Span;
use std::fmt;

#[derive(Clone, Debug)]
pub struct Script {
    /// `None` serves both kinds.
    pub device: Option<DeviceKind>,
    pub directives: Vec<Directive>,
    pub span: Span,
}

impl Script {
    /// Whether the compiler is to finish what the other directives begin.
    pub fn ends_in_auto(&self) -> bool {
        self.directives.last().is_some_and(|last| {
            let bare = last.args.is_empty() && last.options.is_empty() && last.binding.is_none();
            last.name.text == "auto" && bare
        })
    }

    /// The directives before any closing `auto`.
    pub fn written(&self) -> &[Directive] {
        &self.directives[..self.directives.len() - usize::from(self.ends_in_auto())]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Gpu,
    Cpu,
}

/// `name(args, option = value);`, `let binding = name(…);` or a bare `name;`.
///
/// `let binding = value;` has the name `let` and that one argument.
#[derive(Clone, Debug)]
pub struct Directive {
    pub binding: Option<Name>,
    pub name: Name,
    pub args: Vec<Value>,
    pub options: Vec<(Name, Value)>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub kind: ValueKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ValueKind {
    Int(i64),
    /// An identifier or keyword, with any label or suffix: `i`, `for`, `G$x`, `g.0`, `l.auto`.
    Word(String),
    /// `:`
    Whole,
    /// `i: l.0`
    Pair(Box<[Value; 2]>),
    /// `[a, b]`
    List(Vec<Value>),
    /// `(a, b)`
    Tuple(Vec<Value>),
    /// `G$x[:, e]`
    Subscripted(String, Vec<Value>),
    /// `ur(m, j)`
    Call(String, Vec<Value>),
    /// One of `+ - * / %`. A negation is `0 - x`.
    Binary(char, Box<[Value; 2]>),
}

fn commas(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |value: &Value| match value.kind {
            ValueKind::Binary(..) => format!("({value})"),
            _ => value.to_string(),
        };
        match &self.kind {
            ValueKind::Int(value) => write!(f, "{value}"),
            ValueKind::Word(word) => f.write_str(word),
            ValueKind::Whole => f.write_str(":"),
            ValueKind::Pair(pair) => write!(f, "{}: {}", pair[0], pair[1]),
            ValueKind::List(values) => write!(f, "[{}]", commas(values)),
            ValueKind::Tuple(values) => write!(f, "({})", commas(values)),
            ValueKind::Subscripted(name, values) => write!(f, "{name}[{}]", commas(values)),
            ValueKind::Call(name, values) => write!(f, "{name}({})", commas(values)),
            ValueKind::Binary(op, pair) => {
                write!(f, "{} {op} {}", operand(&pair[0]), operand(&pair[1]))
            }
        }
    }
}

impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(binding) = &self.binding {
            write!(f, "let {} = ", binding.text)?;
        }
        let options = self.options.iter().map(|(name, value)| format!("{} = {value}", name.text));
        let inside: Vec<String> = self.args.iter().map(Value::to_string).chain(options).collect();
        match self.name.text.as_str() {
            "let" => write!(f, "{};", inside.join(", ")),
            name if inside.is_empty() => write!(f, "{name};"),
            name => write!(f, "{name}({});", inside.join(", ")),
        }
    }
}
