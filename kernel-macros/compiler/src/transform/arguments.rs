//! Reading the plain values of a directive: numbers, words, tags and flags.

use super::Transformation;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::Plan;
use crate::script::{Directive, Value, ValueKind};
use crate::tree::Space;
use kernel_ir::Tag;

/// Keeps products of a few such numbers far inside 64 bits.
const MAX_COUNT: i64 = 1 << 30;

pub const LET: Transformation = Transformation {
    name: "let",
    usage: "let tile = 16",
    args: 1..=1,
    options: &[],
    lists: &[],
    apply: |plan, directive| {
        let value = integer(&plan.constants, &directive.args[0])?;
        bind(plan, directive, value);
        Ok(())
    },
};

pub fn bind(plan: &mut Plan, directive: &Directive, value: i64) {
    plan.constants.extend(directive.binding.iter().map(|name| (name.text.clone(), value)));
}

pub fn option<'a>(directive: &'a Directive, name: &str) -> Option<&'a Value> {
    directive.options.iter().find(|(key, _)| key.text == name).map(|(_, value)| value)
}

pub fn expected(value: &Value, what: &str) -> Diagnostic {
    Diagnostic::error(value.span, format!("expected {what}, found `{value}`"))
}

/// The members of a list, or the value alone.
pub fn members(value: &Value) -> &[Value] {
    match &value.kind {
        ValueKind::List(values) => values,
        _ => std::slice::from_ref(value),
    }
}

pub fn word<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    match &value.kind {
        ValueKind::Word(word) => Ok(word),
        _ => Err(expected(value, what)),
    }
}

/// A name for something that the directive makes.
pub fn new_name(value: &Value) -> Result<&str> {
    match word(value, "a new name")? {
        name if name.contains(['.', '$']) => Err(expected(value, "a plain name")),
        name => Ok(name),
    }
}

pub fn integer(constants: &[(String, i64)], value: &Value) -> Result<i64> {
    let named = |name: &str| match constants.iter().rev().find(|(known, _)| known == name) {
        Some((_, number)) => Ok(*number),
        None => Err(expected(value, "a number known at compile time")
            .nearest(name, constants.iter().map(|(known, _)| known.as_str()))),
    };
    match &value.kind {
        ValueKind::Int(number) => Ok(*number),
        ValueKind::Word(name) => named(name),
        ValueKind::Call(function, _) if function == "size_of" => named(&value.to_string()),
        ValueKind::Binary(op, operands) => {
            let (left, right) =
                (integer(constants, &operands[0])?, integer(constants, &operands[1])?);
            let result = match op {
                '+' => left.checked_add(right),
                '-' => left.checked_sub(right),
                '*' => left.checked_mul(right),
                '/' => left.checked_div(right),
                _ => left.checked_rem(right),
            };
            let message = || format!("`{value}` overflows or divides by zero");
            result.ok_or_else(|| Diagnostic::error(value.span, message()))
        }
        _ => Err(expected(value, "a number")),
    }
}

pub fn integer_from(least: i64, constants: &[(String, i64)], value: &Value) -> Result<i64> {
    match integer(constants, value)? {
        number if (least..=MAX_COUNT).contains(&number) => Ok(number),
        number => Err(Diagnostic::error(
            value.span,
            format!("this must be from {least} to {MAX_COUNT}, and is {number}"),
        )),
    }
}

/// How many elements a copy moves at once, if the directive says.
pub fn width(constants: &[(String, i64)], directive: &Directive) -> Result<Option<i64>> {
    let Some(value) = option(directive, "width") else { return Ok(None) };
    match integer(constants, value)? {
        width @ (1 | 2 | 4 | 8 | 16) => Ok(Some(width)),
        _ => Err(expected(value, "a width of 1, 2, 4, 8 or 16")),
    }
}

pub fn flag(directive: &Directive, name: &str) -> Result<bool> {
    let Some(value) = option(directive, name) else { return Ok(false) };
    word(value, "`true` or `false`")?.parse().map_err(|_| expected(value, "`true` or `false`"))
}

const TAGS: [(&str, Tag); 15] = [
    ("g.0", Tag::Group(0)),
    ("g.1", Tag::Group(1)),
    ("g.2", Tag::Group(2)),
    ("g.3", Tag::Group(3)),
    ("g.4", Tag::Group(4)),
    ("g.5", Tag::Group(5)),
    ("l.0", Tag::Local(0)),
    ("l.1", Tag::Local(1)),
    ("l.2", Tag::Local(2)),
    ("l.3", Tag::Local(3)),
    ("l.auto", Tag::LocalAuto),
    ("unr", Tag::Unroll),
    ("ilp", Tag::Ilp),
    ("vec", Tag::Vector),
    ("for", Tag::For),
];

fn one_of<T: Copy>(value: &Value, what: &str, known: &[(&str, T)]) -> Result<T> {
    let name = word(value, what)?;
    known.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<&str> = known.iter().map(|choice| choice.0).collect();
        expected(value, what).help(format!("the choices are `{}`", names.join("`, `")))
    })
}

pub fn tag(value: &Value) -> Result<Tag> {
    one_of(value, "a tag", &TAGS)
}

pub fn tag_name(tag: Tag) -> &'static str {
    TAGS.iter().find(|known| known.1 == tag).map_or("for", |known| known.0)
}

pub fn tag_option(directive: &Directive, name: &str, default: Tag) -> Result<Tag> {
    option(directive, name).map_or(Ok(default), tag)
}

pub fn space(value: &Value) -> Result<Space> {
    let spaces = [("private", Space::Private), ("local", Space::Local), ("global", Space::Global)];
    one_of(value, "an address space", &spaces)
}

/// The option `space` of a buffer that cannot be global.
pub fn near_space(directive: &Directive) -> Result<Option<Space>> {
    let near = |value| match space(value)? {
        Space::Global => Err(expected(value, "`private` or `local`")),
        space => Ok(space),
    };
    option(directive, "space").map(near).transpose()
}
