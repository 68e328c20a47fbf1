//! A kernel as written. It holds no tokens, so it can cross threads.

use crate::diagnostics::{Diagnostic, Lint};
pub use crate::script::Name;
use crate::script::Script;
use kernel_ir::{Preamble, Span};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Kernel {
    /// Doc comments, and attributes that are Rust's rather than ours.
    pub attributes: Vec<Attribute>,
    /// Our own warnings that `#[allow(…)]` named.
    pub allowed: Vec<Lint>,
    /// The tokens of `pub` or `pub(…)`.
    pub visibility: Option<Span>,
    /// Without any `r#`; the token at its span has it.
    pub name: Name,
    pub generics: Vec<Generic>,
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    /// Where `#[ispc]` asks that the kernel be expressible in ISPC.
    pub ispc: Option<Span>,
    pub tf32: bool,
    pub algebraic: bool,
    /// Those shared within the macro call, then the kernel's own. A later one hides an earlier.
    pub declarations: Vec<Arc<Declaration>>,
    pub domains: Vec<Domain>,
    /// Each with its text.
    pub assumptions: Vec<(Expr, String)>,
    pub rules: Vec<Rule>,
    pub statements: Vec<Statement>,
    /// At most one serves each kind of device.
    pub scripts: Vec<Script>,
    /// What stands for its signature and its body, if it is derived from another.
    pub derivation: Option<super::Derivation>,
    pub callable: Arc<super::Callable>,
    pub damage: Damage,
    pub fitting: super::Fitting,
}

/// What syntax errors left out of a kernel. The parser has reported them.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    pub signature: bool,
    pub body: bool,
    /// The names in what was left out, any of which it may have declared.
    pub names: BTreeSet<String>,
    /// Whether tokens never reached the parser, as when an included file is missing.
    pub unread: bool,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    /// Its path, if that is one word: `doc`, `cfg`, `allow`.
    pub name: String,
    /// From the `#` to the `]`.
    pub span: Span,
}

/// `T in [f32, f64]` or `N in [4, 8]`.
#[derive(Clone, Debug)]
pub struct Generic {
    pub name: Name,
    pub choices: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Name,
    /// The element type, or `usize`.
    pub ty: Name,
    /// `None` for a value. An output always has a shape, which is empty for `s: f32`.
    pub shape: Option<Vec<Expr>>,
    pub mode: Mode,
    pub layout: Option<(Layout, Span)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Mut,
    Constant,
}

#[derive(Clone, Debug)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
    Strides(Vec<Expr>),
    Any,
    /// Each field of a struct in an array of its own.
    Fields,
}

#[derive(Clone, Debug)]
pub enum Declaration {
    Const(Name, Expr),
    Struct(Struct),
    Function(Function),
    Preamble(Preamble),
}

#[derive(Clone, Debug)]
pub struct Struct {
    pub name: Name,
    pub fields: Vec<FieldDeclaration>,
}

#[derive(Clone, Debug)]
pub struct FieldDeclaration {
    pub attributes: Vec<Attribute>,
    pub name: Name,
    pub ty: Type,
}

/// `f32`, `Particle` or `[f32; 3, 3]`.
#[derive(Clone, Debug)]
pub struct Type {
    pub name: Name,
    pub shape: Vec<Expr>,
}

/// A struct or a constant that Rust gets too.
#[derive(Clone, Debug)]
pub struct Export {
    pub declaration: Arc<Declaration>,
    pub item: RustItem,
    /// An empty kernel of its name, with the declarations that it sees.
    pub scope: Kernel,
}

/// What only Rust needs of a declaration.
#[derive(Clone, Debug)]
pub struct RustItem {
    pub attributes: Vec<Attribute>,
    pub visibility: Option<Span>,
    /// A constant's type, if it is written.
    pub ty: Option<Type>,
}

/// `fn name(x: f32) -> f32 { … }`, or with no body an `extern fn`.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: Name,
    pub params: Vec<(Name, Option<Type>)>,
    pub result: Option<Type>,
    pub body: Option<Expr>,
}

/// `domain [sizes] -> { [indices]: constraint };`
#[derive(Clone, Debug)]
pub struct Domain {
    pub sizes: Vec<Name>,
    pub indices: Vec<Name>,
    pub constraint: Option<Expr>,
}

/// `name(params) := body;`
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Name,
    pub params: Vec<Name>,
    pub body: Expr,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    /// `targets op= value`; several targets take a tuple.
    Assign {
        targets: Vec<Expr>,
        op: Option<BinaryOp>,
        value: Expr,
        atomic: bool,
    },
    Let(Let),
    For {
        index: Name,
        descending: bool,
        body: Vec<Statement>,
    },
    If {
        test: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    GlobalBarrier,
    /// A call that takes no result.
    Call(Expr),
    While {
        test: Expr,
        body: Vec<Statement>,
    },
    Break,
    /// `unique` before an assignment.
    Unique(Box<Statement>),
    /// `receiver = atomic update`. The receiver is a `let` or an assignment, whose value is the name
    /// [`FETCHED`].
    Fetch {
        receiver: Box<Statement>,
        update: Box<Statement>,
    },
}

/// Stands for the value that an atomic update gives. No token spells it.
pub const FETCHED: &str = "the value before the update";

/// Several bindings take a tuple.
#[derive(Clone, Debug)]
pub struct Let {
    pub bindings: Vec<Binding>,
    pub value: Expr,
}

/// `t`, `t: f32` or `t[i, j]: f32`. The name `_` discards.
#[derive(Clone, Debug)]
pub struct Binding {
    pub name: Name,
    pub subscripts: Vec<Expr>,
    pub ty: Option<Type>,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    /// With its suffix, which may be empty.
    Int(u64, String),
    Float(Decimal, String),
    Bool(bool),
    Text(String),
    Name(String),
    /// `f32::NAN`
    Path(Name, Name),
    /// `array$label[subscripts]`
    Element {
        array: Name,
        label: Option<String>,
        subscripts: Vec<Expr>,
    },
    /// A method's receiver is its first argument.
    Call(Name, Vec<Expr>),
    /// Subscripts after anything but a name: `p[i].x[c]`.
    Index(Box<Expr>, Vec<Expr>),
    /// `Name { field: value, ..rest }`
    Struct {
        name: Name,
        fields: Vec<(Name, Expr)>,
        rest: Option<Box<Expr>>,
    },
    /// `[value; count]`
    Repeat(Box<[Expr; 2]>),
    /// The value of a constant that is declared as an array.
    Typed(Box<Expr>, Type),
    /// The value of a `let` that has only a type.
    Zeroed(Type),
    /// `v.s0`, `z.re`, `pair.0`, `p.mass`
    Field(Box<Expr>, Name),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// Shared, since a long sum is too deep to copy on the parser's stack.
    Binary(BinaryOp, Arc<[Expr; 2]>),
    /// `0 <= i, j < n`: each of one group is compared with each of the next.
    Compare(Vec<Vec<Expr>>, Vec<Comparison>),
    Cast(Box<Expr>, Name),
    If(Box<[Expr; 3]>),
    /// `{ let a = …; value }`
    Block(Vec<Let>, Box<Expr>),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    Exists(Vec<Name>, Box<Expr>),
    /// The subscript `:`.
    Whole,
    /// The `<f32, 8>` of a call, as its first argument.
    Generics(Vec<Expr>),
}

/// A decimal rounded once to each precision.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub single: f32,
    pub double: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Kernel {
    pub fn empty(name: Name) -> Kernel {
        Kernel {
            attributes: Vec::new(),
            allowed: Vec::new(),
            visibility: None,
            name,
            generics: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            ispc: None,
            tf32: false,
            algebraic: false,
            declarations: Vec::new(),
            domains: Vec::new(),
            assumptions: Vec::new(),
            rules: Vec::new(),
            statements: Vec::new(),
            scripts: Vec::new(),
            derivation: None,
            callable: Default::default(),
            damage: Default::default(),
            fitting: Default::default(),
        }
    }

    pub fn allows(&self, warning: &Diagnostic) -> bool {
        warning.lint.is_some_and(|lint| self.allowed.contains(&lint))
    }

    /// Whether the kernel brings device code that the compiler cannot check, which makes its
    /// launcher an `unsafe fn`.
    pub fn has_unchecked_code(&self) -> bool {
        self.declarations.iter().any(|declaration| match &**declaration {
            Declaration::Const(..) | Declaration::Struct(_) => false,
            Declaration::Function(function) => function.body.is_none(),
            Declaration::Preamble(_) => true,
        })
    }
}

impl Damage {
    pub fn may_declare(&self, name: &str) -> bool {
        self.unread || self.names.contains(name)
    }
}

impl Declaration {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Declaration::Const(name, _)
            | Declaration::Struct(Struct { name, .. })
            | Declaration::Function(Function { name, .. }) => Some(name),
            Declaration::Preamble(_) => None,
        }
    }
}

impl Expr {
    pub fn as_name(&self) -> Option<Name> {
        match &self.kind {
            ExprKind::Name(text) => Some(Name { text: text.clone(), span: self.span }),
            _ => None,
        }
    }
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "&&", "||"][self as usize]
    }
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }
}
