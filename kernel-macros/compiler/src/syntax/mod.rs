//! Tokens to a syntax tree. Nothing else in the compiler reads tokens.

pub mod ast;
mod exprs;
mod includes;
mod items;
mod literals;
mod parser;
mod rust;
mod scripts;
mod signature;
mod statements;
mod surroundings;
mod tokens;

pub(crate) use exprs::too_deep;
pub use surroundings::has_rust_constant;
pub use tokens::SpanTable;

use crate::diagnostics::Diagnostic;
use crate::script::Directive;
use kernel_ir::Span;
use parser::Parser;
use proc_macro2::TokenStream;
use std::path::PathBuf;

/// One call of the macro.
pub struct Parsed {
    pub spans: SpanTable,
    /// Every kernel that has at least a name; see [`ast::Damage`].
    pub kernels: Vec<ast::Kernel>,
    pub errors: Vec<Diagnostic>,
    /// The absolute paths of the files that were included.
    pub files: Vec<PathBuf>,
}

pub fn parse(tokens: TokenStream) -> Parsed {
    let mut parser = parser_of(tokens);
    let kernels = parser.kernels();
    let Parser { tokens, errors, files, .. } = parser;
    Parsed { spans: tokens.table, kernels, errors, files: files.into_paths() }
}

/// Parses what would stand between the macro's braces.
pub fn parse_text(text: &str) -> Parsed {
    lex(text)
        .map(parse)
        .unwrap_or_else(|error| Parsed { errors: vec![error], ..parse(TokenStream::new()) })
}

/// Parses what would stand between the braces of a `transforms` block.
pub fn parse_directives(text: &str) -> Result<Vec<Directive>, Vec<Diagnostic>> {
    let mut parser = parser_of(lex(text).map_err(|error| vec![error])?);
    let directives = parser.directives().map_err(|error| vec![error])?;
    if parser.errors.is_empty() { Ok(directives) } else { Err(parser.errors) }
}

fn lex(text: &str) -> Result<TokenStream, Diagnostic> {
    text.parse().map_err(|_| Diagnostic::error(Span::default(), "this text is not Rust tokens"))
}

fn parser_of(tokens: TokenStream) -> Parser {
    let (mut files, mut errors) = (includes::Files::default(), Vec::new());
    let tokens = tokens::flatten(tokens, &mut files, &mut errors);
    Parser::new(tokens, files, errors)
}
