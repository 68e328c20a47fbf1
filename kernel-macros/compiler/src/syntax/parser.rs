//! A cursor over the tokens, and recovery from errors.

use super::ast::{Damage, Export, Name};
use super::includes::Files;
use super::tokens::{Token, Tokens};
use crate::diagnostics::{Diagnostic, Result};
use crate::limits;
use kernel_ir::Span;

/// Words that could not be told from the syntax round them if they were names.
const RESERVED: [&str; 12] =
    ["as", "const", "else", "extern", "false", "fn", "for", "if", "let", "mut", "pub", "true"];

pub struct Parser {
    pub tokens: Tokens,
    pub files: Files,
    pub errors: Vec<Diagnostic>,
    /// Of the kernel being read.
    pub damage: Damage,
    pub at: usize,
    /// Where the innermost bracket or fragment ends; nothing from there on is visible.
    pub end: usize,
    /// Whether isl's notation applies.
    pub in_constraint: bool,
    /// The value of `end` where the condition of an `if` or a `while` is being read.
    pub test_end: Option<usize>,
    pub exports: Vec<Export>,
    /// Of the tallest tree parsed so far under the current operation.
    pub height: usize,
    nesting: usize,
}

pub fn too_nested(span: Span) -> Diagnostic {
    Diagnostic::error(
        span,
        format!("this passes the limit of {} levels of nesting", limits::NESTING),
    )
    .help("name an inner part with `let` or a rule")
}

impl Parser {
    pub fn new(tokens: Tokens, files: Files, errors: Vec<Diagnostic>) -> Parser {
        let end = tokens.list.len() - 1;
        let damage = Damage::default();
        Parser {
            tokens,
            files,
            errors,
            damage,
            at: 1,
            end,
            in_constraint: false,
            test_end: None,
            exports: Vec::new(),
            height: 0,
            nesting: 0,
        }
    }

    pub fn done(&self) -> bool {
        self.at >= self.end
    }

    pub fn token(&self, position: usize) -> &Token {
        if position < self.end { &self.tokens.list[position] } else { &Token::Edge }
    }

    pub fn peek(&self) -> &Token {
        self.token(self.at)
    }

    /// The position after the token or bracketed group at `position`.
    pub fn after(&self, position: usize) -> usize {
        match self.token(position) {
            Token::Open(_, close) => close + 1,
            _ => position + 1,
        }
    }

    pub fn skip(&mut self) {
        self.at = self.after(self.at).min(self.end);
    }

    /// The next token or group; at the end of the input, the last token.
    pub fn here(&self) -> Span {
        let first = self.at.min(self.tokens.list.len() - 2);
        let last = if self.done() { first } else { self.after(first) - 1 };
        Span { first: first as u32, last: last as u32 }
    }

    pub fn since(&self, start: usize) -> Span {
        Span { first: start as u32, last: start.max(self.at - 1) as u32 }
    }

    pub fn symbol_at(&self, position: usize, symbol: &str) -> bool {
        let mut offset = 0;
        let bytes = symbol.as_bytes();
        while offset < bytes.len() {
            match self.token(position + offset) {
                Token::Punct(c) if *c == bytes[offset] as char => offset += 1,
                _ => return false,
            }
        }
        true
    }

    pub fn word_at(&self, position: usize, word: &str) -> bool {
        matches!(self.token(position), Token::Word(text) if text == word)
    }

    pub fn open_at(&self, position: usize, bracket: char) -> bool {
        matches!(self.token(position), Token::Open(c, _) if *c == bracket)
    }

    pub fn name_at(&self, position: usize) -> bool {
        match self.token(position) {
            Token::Word(text) => !RESERVED.contains(&text.as_str()),
            token => matches!(token, Token::Raw(_)),
        }
    }

    pub fn sees(&self, symbol: &str) -> bool {
        self.symbol_at(self.at, symbol)
    }

    pub fn sees_word(&self, word: &str) -> bool {
        self.word_at(self.at, word)
    }

    pub fn sees_open(&self, bracket: char) -> bool {
        self.open_at(self.at, bracket)
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let found = self.sees(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.sees_word(word);
        self.at += usize::from(found);
        found
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match &self.tokens.list[self.at] {
            Token::Word(text) | Token::Raw(text) | Token::Literal(text) => format!("`{text}`"),
            Token::Punct(c) | Token::Open(c, _) | Token::Close(c) => format!("`{c}`"),
            Token::Edge => "the end of the macro".to_owned(),
        };
        let first = self.here().first;
        Diagnostic::error(Span { first, last: first }, format!("expected {what}, found {found}"))
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// The `;` that ends an item. If it is only forgotten, parsing carries on without it.
    pub fn semicolon(&mut self) -> Result<()> {
        if self.eat(";") || self.done() {
            return Ok(());
        }
        let previous = self.since(self.at - 1);
        let line = |span: Span| self.tokens.table.ends(span).0.start().line;
        if matches!(self.peek(), Token::Word(_)) && line(previous) < line(self.here()) {
            self.errors.push(Diagnostic::error(previous, "expected `;` after this"));
            self.damage.body = true;
            return Ok(());
        }
        Err(self.expected("`;`"))
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        if self.name_at(self.at) { self.word(what) } else { Err(self.expected(what)) }
    }

    /// A name or a keyword.
    pub fn word(&mut self, what: &str) -> Result<Name> {
        let (Token::Word(text) | Token::Raw(text)) = self.peek() else {
            return Err(self.expected(what));
        };
        let name = Name { text: text.clone(), span: self.here() };
        self.at += 1;
        Ok(name)
    }

    pub fn string(&mut self, what: &str) -> Result<String> {
        let text = match self.peek() {
            Token::Literal(token) => super::literals::string(token),
            _ => None,
        };
        let text = text.ok_or_else(|| self.expected(what))?;
        self.at += 1;
        Ok(text)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting >= limits::NESTING {
            return Err(too_nested(self.here()));
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// Parses with the tokens from `end` on hidden.
    pub fn until<T>(
        &mut self,
        end: usize,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.end, end);
        let result = self.nested(parse);
        self.end = outer;
        result
    }

    /// Parses all that is in the next brackets, and moves past them whatever happens.
    pub fn inside<T>(
        &mut self,
        bracket: char,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let close = match *self.peek() {
            Token::Open(c, close) if c == bracket => close,
            _ => return Err(self.expected(&format!("`{bracket}`"))),
        };
        self.at += 1;
        let result = self.until(close, |parser| {
            let value = parse(parser)?;
            match parser.tokens.list[close] {
                Token::Close(c) if !parser.done() => Err(parser.expected(&format!("`{c}`"))),
                _ => Ok(value),
            }
        });
        self.at = close + 1;
        result
    }

    /// Bracketed items with commas between, and perhaps one after.
    pub fn list<T>(
        &mut self,
        bracket: char,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.inside(bracket, |parser| parser.rest_of_list(item))
    }

    pub fn rest_of_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.done() {
            items.push(item(self)?);
            if !self.done() {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    /// Parses one item. If that fails, reports it and moves on to where the next should start.
    pub fn recovering<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let start = self.at;
        self.height = 0;
        let error = match parse(self) {
            Ok(item) => return Some(item),
            Err(error) => error,
        };
        // Brackets past the limit on nesting were emptied and reported before parsing began.
        if !(self.damage.unread && error.message == too_nested(error.span).message) {
            self.errors.push(error);
        }
        self.damage.body = true;
        let failed_at = std::mem::replace(&mut self.at, start);
        loop {
            let (semicolon, block) = (self.sees(";"), self.sees_open('{'));
            self.skip();
            let starts_item = matches!(self.peek(), Token::Word(w) if w != "else" && w != "as");
            let ended = self.at >= failed_at && (semicolon || block && starts_item);
            if ended || self.done() || self.at >= failed_at && self.sees_kernel() {
                break;
            }
        }
        for token in &self.tokens.list[start..self.at] {
            if let Token::Word(name) | Token::Raw(name) = token {
                self.damage.names.insert(name.clone());
            }
        }
        None
    }

    /// The position after any `pub` or `pub(…)` that is next.
    pub fn after_visibility(&self) -> usize {
        match self.sees_word("pub") {
            true if self.open_at(self.at + 1, '(') => self.after(self.at + 1),
            is_public => self.at + usize::from(is_public),
        }
    }

    /// Whether `kernel Name` is next, perhaps after a visibility.
    pub fn sees_kernel(&self) -> bool {
        let at = self.after_visibility();
        self.word_at(at, "kernel") && self.name_at(at + 1)
    }

    /// The tokens, spaced as a person would write them.
    pub fn text(&self, span: Span) -> String {
        let mut text = String::new();
        let mut previous = &Token::Open('(', 0);
        let mut after_sign = false;
        for token in &self.tokens.list[span.first as usize..=span.last as usize] {
            let joined = match (previous, token) {
                (Token::Open(..), _) | (_, Token::Close(_) | Token::Punct(',')) => true,
                (Token::Word(word), Token::Open(..)) => !["and", "or"].contains(&word.as_str()),
                (Token::Punct(_), Token::Punct(c)) => !"-!".contains(*c),
                _ => after_sign,
            };
            after_sign = matches!(token, Token::Punct('-' | '!'))
                && matches!(previous, Token::Punct(_) | Token::Open(..));
            if !joined {
                text.push(' ');
            }
            match token {
                Token::Word(word) | Token::Raw(word) | Token::Literal(word) => text += word,
                Token::Punct(c) | Token::Open(c, _) | Token::Close(c) => text.push(*c),
                Token::Edge => {}
            }
            previous = token;
        }
        text
    }
}
