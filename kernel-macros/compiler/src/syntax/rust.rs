//! The parts of a kernel that are Rust, read by `syn`: attributes and visibility.
//!
//! `syn` never reads an expression here, as it has no limit on their depth.

use super::ast::{Attribute, Kernel};
use super::parser::Parser;
use crate::diagnostics::{Diagnostic, Lint};
use kernel_ir::Span;
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser as _};
use syn::punctuated::Punctuated;

/// An attribute's path, and the tokens after it.
fn attribute(input: ParseStream) -> syn::Result<(syn::Path, TokenStream)> {
    let contents;
    input.parse::<syn::Token![#]>()?;
    syn::bracketed!(contents in input);
    Ok((contents.call(syn::Path::parse_mod_style)?, contents.parse()?))
}

/// A lint or the `reason = "…"` in an attribute's list.
struct Listed {
    path: syn::Path,
    reason: Option<(syn::Token![=], syn::LitStr)>,
}

fn lint_list(input: ParseStream) -> syn::Result<Punctuated<Listed, syn::Token![,]>> {
    let listed = |input: ParseStream| {
        let path = input.call(syn::Path::parse_mod_style)?;
        let reason = match input.parse()? {
            Some(equals) => Some((equals, input.parse()?)),
            None => None,
        };
        Ok(Listed { path, reason })
    };
    let list;
    syn::parenthesized!(list in input);
    list.parse_terminated(listed, syn::Token![,])
}

impl ToTokens for Listed {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.path.to_tokens(tokens);
        if let Some((equals, reason)) = &self.reason {
            equals.to_tokens(tokens);
            reason.to_tokens(tokens);
        }
    }
}

impl Parser {
    /// One that is not a plain name's gets an empty name, and is left for Rust to judge.
    pub fn attributes(&mut self) -> Vec<Attribute> {
        let mut attributes = Vec::new();
        while self.sees("#") && self.open_at(self.at + 1, '[') {
            let start = self.at;
            self.at = self.after(start + 1);
            let span = self.since(start);
            let parsed = attribute.parse2(self.tokens.table.tokens(span)).ok();
            let name = parsed.and_then(|(path, _)| Some(path.get_ident()?.unraw().to_string()));
            attributes.push(Attribute { name: name.unwrap_or_default(), span });
        }
        attributes
    }

    /// Takes our own lints out of an `#[allow(…)]`. The rest is for Rust, even if it is malformed.
    pub fn allow(&mut self, allow: Attribute, kernel: &mut Kernel) {
        let parsed = attribute.parse2(self.tokens.table.tokens(allow.span));
        let Ok((path, list)) = parsed.and_then(|(path, rest)| Ok((path, lint_list.parse2(rest)?)))
        else {
            return kernel.attributes.push(allow);
        };
        let (count, mut rest) = (list.len(), Punctuated::<Listed, syn::Token![,]>::new());
        for listed in list {
            match Lint::ALL.into_iter().find(|lint| listed.path.is_ident(lint.name())) {
                Some(ours) => kernel.allowed.push(ours),
                None => rest.push(listed),
            }
        }
        if rest.len() < count {
            // A reason cannot stand alone.
            if rest.iter().all(|listed| listed.reason.is_some()) {
                return;
            }
            let mut contents = path.into_token_stream();
            syn::token::Paren::default().surround(&mut contents, |list| rest.to_tokens(list));
            self.tokens.table.refill(Span { first: allow.span.first + 1, ..allow.span }, contents);
        }
        kernel.attributes.push(allow);
    }

    /// A struct's attributes, without what it gets anyway.
    pub fn struct_attributes(&mut self, mut attributes: Vec<Attribute>) -> Vec<Attribute> {
        attributes.retain(|each| {
            if each.name != "derive" && each.name != "repr" {
                return true;
            }
            let parsed = attribute.parse2(self.tokens.table.tokens(each.span)).ok();
            let listed = parsed.and_then(|(path, rest)| Some((path, lint_list.parse2(rest).ok()?)));
            let Some((path, list)) = listed.filter(|_| each.name == "derive") else {
                let is_c = self.text(each.span).replace(' ', "") == "#[repr(C)]";
                if each.name == "repr" && !is_c {
                    let message = "a struct that kernels share is always `#[repr(C)]`";
                    self.errors.push(Diagnostic::error(each.span, message));
                }
                return each.name == "derive";
            };
            let is_given = |listed: &Listed| {
                let name = listed.path.segments.last().map(|last| last.ident.to_string());
                matches!(name.as_deref(), Some("Clone" | "Copy" | "Debug" | "PartialEq"))
            };
            let rest: Punctuated<Listed, syn::Token![,]> =
                list.into_iter().filter(|listed| !is_given(listed)).collect();
            let mut contents = path.into_token_stream();
            syn::token::Paren::default().surround(&mut contents, |list| rest.to_tokens(list));
            self.tokens.table.refill(Span { first: each.span.first + 1, ..each.span }, contents);
            !rest.is_empty()
        });
        attributes
    }

    /// `pub` or `pub(…)`, if that is next and Rust would take it.
    pub fn visibility(&mut self) -> Option<Span> {
        let start = self.at;
        if self.eat_word("pub") && self.sees_open('(') {
            self.skip();
        }
        let span = (self.at > start).then(|| self.since(start))?;
        if syn::parse2::<syn::Visibility>(self.tokens.table.tokens(span)).is_err() {
            let help = "write `pub`, `pub(crate)`, `pub(super)` or `pub(in path)`";
            self.errors.push(Diagnostic::error(span, "this is not a visibility").help(help));
            return None;
        }
        Some(span)
    }
}
