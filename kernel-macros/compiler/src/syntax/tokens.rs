//! Rust's token trees, laid out flat so that a span is a pair of positions.

use super::includes::Files;
use crate::diagnostics::Diagnostic;
use crate::limits;
use kernel_ir::Span;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Turns a [`Span`] back into tokens. It stays on the thread that parsed.
pub struct SpanTable {
    entries: Vec<Entry>,
}

struct Entry {
    span: proc_macro2::Span,
    /// An opening bracket holds its whole group, and a closing one nothing.
    tree: Option<TokenTree>,
    /// The position after the tree.
    next: u32,
}

impl SpanTable {
    /// The first and last token. Tokens of an included file all point at its name.
    pub fn ends(&self, span: Span) -> (proc_macro2::Span, proc_macro2::Span) {
        let at = |position: u32| self.entries.get(position as usize).unwrap_or(&self.entries[0]);
        (at(span.first).span, at(span.last).span)
    }

    /// Where a span of a text starts and ends. Lines count from 1, and columns from 0.
    pub fn lines_and_columns(&self, span: Span) -> [(usize, usize); 2] {
        let (first, last) = self.ends(span);
        [first.start(), last.end()].map(|at| (at.line, at.column))
    }

    /// The tokens as the user wrote them, for emitting again.
    pub fn tokens(&self, span: Span) -> TokenStream {
        let mut trees = Vec::new();
        let mut position = span.first;
        while let Some(entry) =
            self.entries.get(position as usize).filter(|_| position <= span.last)
        {
            trees.extend(entry.tree.clone());
            position = entry.next;
        }
        trees.into_iter().collect()
    }

    /// Changes what is emitted between the brackets at `span`.
    pub(super) fn refill(&mut self, span: Span, contents: TokenStream) {
        if let Some(TokenTree::Group(group)) = &mut self.entries[span.first as usize].tree {
            let place = group.span();
            *group = proc_macro2::Group::new(group.delimiter(), contents);
            group.set_span(place);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// An identifier or a keyword.
    Word(String),
    /// An identifier written with `r#`, which is never a keyword.
    Raw(String),
    /// Always one character: spacing does not survive `macro_rules!`.
    Punct(char),
    Literal(String),
    /// With the position of its `Close`.
    Open(char, usize),
    Close(char),
    /// Stands before the first token, where the default span points, and after the last.
    Edge,
}

pub struct Tokens {
    pub list: Vec<Token>,
    /// For each position, where the `macro_rules!` fragments that start there end, inner first.
    pub fragments: Vec<Vec<usize>>,
    pub table: SpanTable,
}

pub fn flatten(stream: TokenStream, files: &mut Files, errors: &mut Vec<Diagnostic>) -> Tokens {
    let table = SpanTable { entries: Vec::new() };
    let tokens = Tokens { list: Vec::new(), fragments: Vec::new(), table };
    let mut flattener = Flattener { tokens, files, errors, included_at: None };
    flattener.push(Token::Edge, proc_macro2::Span::call_site(), None);
    flattener.stream(stream, 0);
    flattener.push(Token::Edge, proc_macro2::Span::call_site(), None);
    flattener.tokens
}

struct Flattener<'a> {
    tokens: Tokens,
    files: &'a mut Files,
    errors: &'a mut Vec<Diagnostic>,
    included_at: Option<proc_macro2::Span>,
}

impl Flattener<'_> {
    fn push(&mut self, token: Token, span: proc_macro2::Span, tree: Option<TokenTree>) -> usize {
        let position = self.tokens.list.len();
        let span = self.included_at.unwrap_or(span);
        self.tokens.list.push(token);
        self.tokens.fragments.push(Vec::new());
        self.tokens.table.entries.push(Entry { span, tree, next: position as u32 + 1 });
        position
    }

    fn stream(&mut self, stream: TokenStream, depth: usize) {
        if depth > limits::NESTING {
            let at = self.tokens.list.len() as u32 - 1;
            self.errors.push(super::parser::too_nested(Span { first: at, last: at }));
            return;
        }
        for tree in stream {
            let token = match &tree {
                TokenTree::Ident(ident) => {
                    let text = ident.to_string();
                    match text.strip_prefix("r#") {
                        Some(raw) => Token::Raw(raw.to_owned()),
                        None => Token::Word(text),
                    }
                }
                TokenTree::Punct(punct) => Token::Punct(punct.as_char()),
                TokenTree::Literal(literal) => Token::Literal(literal.to_string()),
                TokenTree::Group(group) => {
                    self.group(group, depth);
                    continue;
                }
            };
            let ends_item = token == Token::Punct(';');
            self.push(token, tree.span(), Some(tree));
            if ends_item && depth == 0 {
                self.splice_include();
            }
        }
    }

    fn group(&mut self, group: &proc_macro2::Group, depth: usize) {
        let first = self.tokens.list.len();
        let (open, close) = match group.delimiter() {
            Delimiter::Parenthesis => ('(', ')'),
            Delimiter::Bracket => ('[', ']'),
            Delimiter::Brace => ('{', '}'),
            Delimiter::None => {
                self.stream(group.stream(), depth + 1);
                let end = self.tokens.list.len();
                if end > first + 1 {
                    self.tokens.fragments[first].push(end);
                }
                return;
            }
        };
        self.push(Token::Open(open, 0), group.span_open(), Some(group.clone().into()));
        self.stream(group.stream(), depth + 1);
        let last = self.push(Token::Close(close), group.span_close(), None);
        self.tokens.list[first] = Token::Open(open, last);
        self.tokens.table.entries[first].next = last as u32 + 1;
    }

    /// Follows `include!("file");`, if the tokens end so, by the file's tokens.
    fn splice_include(&mut self) {
        let [.., Token::Word(word), Token::Punct('!'), Token::Open(..), Token::Literal(name), _, _] =
            &self.tokens.list[..]
        else {
            return;
        };
        let Some(name) = super::literals::string(name).filter(|_| word == "include") else {
            return;
        };
        let at = self.tokens.list.len() as u32 - 3;
        let place = self.tokens.table.entries[at as usize].span;
        let stream = self.files.kernel_text(&name, place).and_then(|text| {
            text.parse::<TokenStream>()
                .map_err(|_| format!("`{name}` has an unclosed bracket, string or comment"))
        });
        match stream {
            Ok(stream) => {
                let outer = self.included_at.replace(place);
                self.stream(stream, 0);
                self.included_at = outer;
            }
            Err(message) => {
                self.errors.push(Diagnostic::error(Span { first: at, last: at }, message));
            }
        }
    }
}
