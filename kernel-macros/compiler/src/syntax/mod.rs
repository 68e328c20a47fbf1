//! Tokens to a syntax tree. Nothing else in the compiler reads tokens.

pub mod ast;
mod composing;
mod data;
mod exprs;
mod fingerprint;
mod fitting;
mod includes;
mod items;
mod literals;
mod parser;
mod rust;
mod scripts;
mod signature;
mod source;
mod statements;
mod surroundings;
mod tokens;

pub use composing::{Callable, Derivation, Derive};
pub(crate) use exprs::too_deep;
pub use fitting::Fitting;
pub use source::{Unreadable, spell};
pub use surroundings::has_rust_constant;
pub use tokens::SpanTable;

use crate::diagnostics::Diagnostic;
use crate::script::Directive;
use includes::Files;
use kernel_ir::Span;
use parser::Parser;
use proc_macro2::TokenStream;
use std::path::PathBuf;

/// One call of the macro.
pub struct Parsed {
    pub spans: SpanTable,
    /// Every kernel that has at least a name; see [`ast::Damage`].
    pub kernels: Vec<ast::Kernel>,
    /// The structs and the public constants.
    pub exports: Vec<ast::Export>,
    pub errors: Vec<Diagnostic>,
    /// The absolute paths of the files that were included.
    pub files: Vec<PathBuf>,
    /// The name and contents of each, in the order of reading.
    pub contents: Vec<(String, String)>,
}

pub fn parse(tokens: TokenStream) -> Parsed {
    parse_with(tokens, Files::default())
}

/// Parses a text of a running program. Its files are on the disk, unless they are given.
pub fn parse_source(text: &str, files: Option<&[(String, String)]>) -> Result<Parsed, Unreadable> {
    Ok(parse_with(source::tokens(text)?, files.map(Files::kept).unwrap_or_default()))
}

fn parse_with(tokens: TokenStream, files: Files) -> Parsed {
    let mut parser = parser_of(tokens, files);
    let mut kernels = parser.kernels();
    let Parser { tokens, exports, errors, files, .. } = parser;
    fingerprint::set_fingerprints(&tokens.list, &mut kernels);
    Parsed {
        spans: tokens.table,
        kernels,
        exports,
        errors,
        files: files.paths(),
        contents: files.contents(),
    }
}

/// Parses what would stand between the macro's braces.
pub fn parse_text(text: &str) -> Parsed {
    lex(text)
        .map(parse)
        .unwrap_or_else(|error| Parsed { errors: vec![error], ..parse(TokenStream::new()) })
}

/// Parses what would stand between the braces of a `transforms` block.
pub fn parse_directives(text: &str) -> Result<Vec<Directive>, Vec<Diagnostic>> {
    let mut parser = parser_of(lex(text).map_err(|error| vec![error])?, Files::default());
    let directives = parser.directives().map_err(|error| vec![error])?;
    if parser.errors.is_empty() { Ok(directives) } else { Err(parser.errors) }
}

fn lex(text: &str) -> Result<TokenStream, Diagnostic> {
    text.parse().map_err(|_| Diagnostic::error(Span::default(), "this text is not Rust tokens"))
}

fn parser_of(tokens: TokenStream, mut files: Files) -> Parser {
    let mut errors = Vec::new();
    let tokens = tokens::flatten(tokens, &mut files, &mut errors);
    Parser::new(tokens, files, errors)
}
