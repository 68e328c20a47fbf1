//! Device functions and types, written once as templates and emitted only where they are used.
//!
//! In a library file, `//@ name classes…` starts a piece, and `//@ name classes… = text` says that
//! the target already has the function. Several names may be joined by commas. A class is a type's
//! name or one of `index`, `signed`, `unsigned`, `integer`, `float`, `complex` and `ranked`;
//! `[class]` is a native vector of it, `<class>` one held in parts, and `{class}` any vector of it.
//! The first piece that fits is used, a target's own before a shared one.
//!
//! | In a piece | Stands for |
//! |---|---|
//! | `$fn`, `$self`, `$name` | what starts a function, the piece's full name, its bare name |
//! | `$T`, `$f32`, `$u32x2` | the piece's type, and named types |
//! | `$R`, `$C` | its lanes' or parts' type, and the complex type made of it |
//! | `$U`, `$I`, `$M` | the unsigned and signed types of its size, and its mask's type |
//! | `$W` | the unsigned type of at least 32 bits that holds it |
//! | `$MIN`, `$MAX`, `$BITS`, `$N`, `$BYTES`, `$ALIGN` | its limits, width, lanes and size |
//! | `$F` | the `f` that ends the names of C's functions of `float` |
//! | `$(0.5)` | a literal of its real type |
//! | `$s0`, `$.`, `$#` | a lane; with the last two, the line repeats for each lane |
//! | `@name`, `@name:R` | another piece, for the same type or for the one named |

use super::types::unsigned_of;
use super::{Printer, dialect::VectorForm, text::Text};
use crate::code::{ALIGNMENT, Ty};
use kernel_ir::{Literal, Scalar, Type};
use std::collections::HashMap;
use std::sync::LazyLock;

static SHARED: LazyLock<Library> = LazyLock::new(|| {
    Library::parse(&[
        include_str!("library/arithmetic.txt"),
        include_str!("library/atomic.txt"),
        include_str!("library/bessel.txt"),
        include_str!("library/complex.txt"),
        include_str!("library/half.txt"),
        include_str!("library/ptx.txt"),
        include_str!("library/random.txt"),
    ])
});

pub struct Library(HashMap<&'static str, Vec<Piece>>);

#[derive(Clone, Copy)]
pub struct Piece {
    name: &'static str,
    classes: &'static str,
    text: &'static str,
    is_alias: bool,
}

/// Further `$` words of one use of a piece.
pub type Bindings<'a> = &'a [(&'a str, &'a str)];

impl Library {
    pub fn parse(files: &[&'static str]) -> Library {
        let mut pieces: HashMap<_, Vec<Piece>> = HashMap::new();
        for section in files.iter().flat_map(|file| file.split("//@ ").skip(1)) {
            let (head, body) = section.split_once('\n').unwrap_or((section, ""));
            let (head, text, is_alias) = match head.split_once(" = ") {
                Some((head, alias)) => (head, alias.trim(), true),
                None => (head.trim(), body.trim(), false),
            };
            let (names, classes) = head.split_once(' ').unwrap_or((head, ""));
            for name in names.split(',') {
                pieces.entry(name).or_default().push(Piece { name, classes, text, is_alias });
            }
        }
        Library(pieces)
    }
}

fn is_of_class(scalar: Scalar, class: &str) -> bool {
    match class {
        "signed" => scalar.is_signed(),
        "unsigned" => scalar.is_unsigned(),
        "integer" => scalar.is_integer(),
        "float" => matches!(scalar, Scalar::F32 | Scalar::F64),
        "complex" => scalar.is_complex(),
        _ => class.is_empty() || class == scalar.name(),
    }
}

/// `kr_name_f32`. Functions of indices have no suffix.
pub fn full_name(name: &str, ty: Ty) -> String {
    let suffix = match ty {
        Ty::Index => return format!("kr_{name}"),
        Ty::Value(Type::Ranked(scalar)) => format!("ranked_{}", scalar.name()),
        Ty::Value(ty) => ty.to_string(),
    };
    if name == "type" { format!("kr_{suffix}") } else { format!("kr_{name}_{suffix}") }
}

impl Printer<'_> {
    pub fn find_piece(&self, name: &str, ty: Ty) -> Option<Piece> {
        let fits = |class: &str| match ty {
            Ty::Index => class == "index",
            Ty::Value(Type::Ranked(_)) => class == "ranked",
            Ty::Value(Type::Scalar(scalar)) => is_of_class(scalar, class),
            Ty::Value(Type::Vector(scalar, lanes)) => {
                let is_vector = match self.vector_form(scalar, lanes) {
                    VectorForm::Native => class.starts_with(['{', '[']),
                    VectorForm::Parts => class.starts_with(['{', '<']),
                    _ => class.starts_with('{'),
                };
                is_vector && is_of_class(scalar, &class[1..class.len() - 1])
            }
        };
        let libraries = [self.dialect.library(), &*SHARED];
        let mut pieces = libraries.into_iter().filter_map(|library| library.0.get(name)).flatten();
        pieces.find(|piece| piece.classes.is_empty() || piece.classes.split(' ').any(fits)).copied()
    }

    /// What to call a piece, which is now part of the source.
    pub fn piece(&mut self, name: &str, ty: impl Into<Ty>) -> String {
        self.piece_with(name, name, ty.into(), &[])
    }

    /// `variant` names this use, and differs whenever `bindings` do.
    pub fn piece_with(&mut self, name: &str, variant: &str, ty: Ty, bindings: Bindings) -> String {
        let full = full_name(variant, ty);
        if let Some(spelling) = self.defined.get(&full) {
            return spelling.clone();
        }
        let Some(piece) = self.find_piece(name, ty) else {
            self.cannot_express(&format!("`{variant}` on `{}`", ty.value()));
            return full;
        };
        self.defined.insert(full.clone(), full.clone());
        let mut text = String::new();
        let bindings = [bindings, &[("self", &full), ("name", piece.name)]].concat();
        for line in piece.text.lines() {
            let repeats = line.contains("$#") || line.contains("$.");
            for lane in 0..if repeats { ty.value().lanes() } else { 1 } {
                self.expand(line, ty, lane, &bindings, &mut text);
                text.push('\n');
            }
        }
        if piece.is_alias {
            text.pop();
            self.defined.insert(full, text.clone());
            return text;
        }
        self.define(&text);
        full
    }

    pub fn call_piece(&mut self, name: &str, ty: impl Into<Ty>, arguments: Vec<Text>) -> Text {
        Text::call(&self.piece(name, ty), arguments)
    }

    fn expand(&mut self, mut line: &str, ty: Ty, lane: usize, words: Bindings, out: &mut String) {
        while let Some(at) = line.find(['$', '@']) {
            out.push_str(&line[..at]);
            let is_piece = line[at..].starts_with('@');
            let (word, rest) = leading_word(&line[at + 1..]);
            line = rest;
            let text = if is_piece {
                let mut of = ty;
                if let Some(rest) = line.strip_prefix(':') {
                    let (name, rest) = leading_word(rest);
                    (of, line) = (named_type(name, ty), rest);
                }
                if word == "vector" { self.constructor(of.value()) } else { self.piece(word, of) }
            } else if let Some((number, rest)) =
                word.is_empty().then(|| parenthesised(line)).flatten()
            {
                line = rest;
                self.literal(Literal::Float(number), ty.scalar().real().into()).text
            } else if word.is_empty() {
                let is_number = line.starts_with('#');
                line = &line[1..];
                if is_number { lane.to_string() } else { self.lane_suffix(ty.value(), lane) }
            } else if let Some((_, text)) = words.iter().find(|(name, _)| *name == word) {
                text.to_string()
            } else {
                self.template_word(word, ty)
            };
            out.push_str(&text);
        }
        out.push_str(line);
    }

    fn template_word(&mut self, word: &str, ty: Ty) -> String {
        let bits = 8 * ty.scalar().bytes();
        let (least, greatest) = ty.scalar().limits();
        match word {
            "fn" => self.words.function.into(),
            "MIN" => self.literal(Literal::Int(least), ty).text,
            "MAX" => self.literal(Literal::Int(greatest), ty).text,
            "F" => if ty.scalar() == Scalar::F32 { "f" } else { "" }.into(),
            "BITS" => bits.to_string(),
            "N" => ty.value().lanes().to_string(),
            "BYTES" => ty.value().bytes().to_string(),
            "ALIGN" => ALIGNMENT.min(1 << ty.value().bytes().trailing_zeros()).to_string(),
            _ => match word.strip_prefix('s').and_then(|lane| lane.parse().ok()) {
                Some(lane) => self.lane_suffix(ty.value(), lane),
                None => self.type_name(named_type(word, ty)),
            },
        }
    }
}

fn leading_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

fn parenthesised(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.strip_prefix('(')?.split_once(')')?;
    Some((number.parse().ok()?, rest))
}

fn named_type(word: &str, ty: Ty) -> Ty {
    use Scalar::*;
    let scalar = ty.scalar();
    let with_lanes = |scalar| match ty.value() {
        Type::Vector(_, lanes) => Type::Vector(scalar, lanes).into(),
        _ => Ty::from(scalar),
    };
    match word {
        "T" => ty,
        "index" => Ty::Index,
        "R" if matches!(ty.value(), Type::Vector(..)) => scalar.into(),
        "R" => scalar.real().into(),
        "C" => if scalar == F32 { C32 } else { C64 }.into(),
        "U" => with_lanes(unsigned_of(scalar.bytes())),
        "W" => unsigned_of(scalar.bytes().max(4)).into(),
        "I" => with_lanes([I8, I16, I32, I64][scalar.bytes().ilog2() as usize]),
        "M" => with_lanes(Bool),
        "u32x2" => Type::Vector(U32, 2).into(),
        _ => match Scalar::ALL.into_iter().find(|scalar| scalar.name() == word) {
            Some(scalar) => scalar.into(),
            None => panic!("a device library uses the unknown word `${word}`"),
        },
    }
}
