//! Structs, constants and the types that name them.

use super::ast::{
    Attribute, Declaration, Expr, ExprKind, FieldDeclaration, Name, RustItem, Struct, Type,
};
use super::parser::Parser;
use crate::diagnostics::{Diagnostic, Result};

impl Parser {
    /// `f64`, `[f64; 3, 3]` or `[[f64; 3]; 3]`.
    pub fn data_type(&mut self, what: &str) -> Result<Type> {
        if !self.sees_open('[') {
            return Ok(Type { name: self.name(what)?, shape: Vec::new() });
        }
        self.inside('[', |parser| {
            let Type { name, shape: inner } = parser.data_type("an element type")?;
            parser.expect(";")?;
            let mut shape = parser.rest_of_list(Self::expr)?;
            if shape.is_empty() {
                return Err(parser.expected("an extent"));
            }
            shape.extend(inner);
            Ok(Type { name, shape })
        })
    }

    /// Whether a struct or a constant is next, perhaps after a visibility.
    pub fn sees_data(&self) -> bool {
        let at = self.after_visibility();
        self.word_at(at, "const") || self.word_at(at, "struct") && self.name_at(at + 1)
    }

    /// The declaration that [`Parser::sees_data`] saw, with its Rust item if it has one.
    pub fn data(&mut self, attributes: Vec<Attribute>) -> Result<(Declaration, Option<RustItem>)> {
        let mut item = RustItem { attributes, visibility: self.visibility(), ty: None };
        if self.eat_word("struct") {
            item.attributes = self.struct_attributes(item.attributes);
            return Ok((Declaration::Struct(self.struct_rest()?), Some(item)));
        }
        self.at += 1;
        let name = self.name("the constant's name")?;
        item.ty = if self.eat(":") { Some(self.data_type("a type")?) } else { None };
        self.expect("=")?;
        let value = self.expr()?;
        self.semicolon()?;
        let span = value.span;
        let kind = match item.ty.clone() {
            Some(ty) if !ty.shape.is_empty() => ExprKind::Typed(value.into(), ty),
            Some(ty) if ty.name.text != "usize" => ExprKind::Cast(value.into(), ty.name),
            _ => value.kind,
        };
        if item.visibility.is_none() {
            self.refuse_attributes(&item.attributes);
        }
        Ok((Declaration::Const(name, Expr { kind, span }), item.visibility.and(Some(item))))
    }

    fn struct_rest(&mut self) -> Result<Struct> {
        let name = self.name("the struct's name")?;
        if !self.sees_open('{') {
            let help = "a struct has named fields of fixed types: `struct Pair { a: f64, b: f64 }`";
            return Err(self.expected("`{`").help(help));
        }
        let fields = self.list('{', |parser| {
            let attributes = parser.attributes();
            if let Some(cfg) = attributes.iter().find(|attribute| attribute.name == "cfg") {
                return Err(Diagnostic::error(cfg.span, "a field cannot depend on `cfg`"));
            }
            parser.visibility();
            let name = parser.name("a field's name")?;
            parser.expect(":")?;
            Ok(FieldDeclaration { attributes, name, ty: parser.data_type("a type")? })
        })?;
        Ok(Struct { name, fields })
    }

    /// Whether the braces after a name hold the fields of a struct. As in Rust, those that follow a
    /// condition never do.
    pub fn sees_fields(&self) -> bool {
        let first = self.at + 1;
        let follows = |symbol| self.symbol_at(first + 1, symbol);
        let is_last = first + 2 == self.after(self.at);
        self.sees_open('{')
            && self.test_end != Some(self.end)
            && (self.symbol_at(first, "..")
                || self.name_at(first) && (follows(":") || follows(",") || is_last))
    }

    /// `{ x: value, y, ..rest }`
    pub fn struct_literal(&mut self, name: Name) -> Result<ExprKind> {
        self.inside('{', |parser| {
            let mut fields = Vec::new();
            while !parser.done() && !parser.sees("..") {
                let field = parser.name("a field's name")?;
                let value = match parser.eat(":") {
                    true => parser.expr()?,
                    false => Expr { kind: ExprKind::Name(field.text.clone()), span: field.span },
                };
                fields.push((field, value));
                if !parser.done() {
                    parser.expect(",")?;
                }
            }
            let rest = if parser.eat("..") { Some(parser.expr()?.into()) } else { None };
            Ok(ExprKind::Struct { name, fields, rest })
        })
    }
}
