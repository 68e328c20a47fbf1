//! `transforms` blocks.

use super::ast::ExprKind;
use super::literals::literal;
use super::parser::Parser;
use super::tokens::Token;
use crate::diagnostics::{Diagnostic, Result};
use crate::script::{DeviceKind, Directive, Name, Script, Value, ValueKind};

impl Parser {
    pub fn script(&mut self) -> Result<Script> {
        let start = self.at;
        self.at += 1;
        let device = if self.eat_word("gpu") {
            Some(DeviceKind::Gpu)
        } else if self.eat_word("cpu") {
            Some(DeviceKind::Cpu)
        } else {
            None
        };
        let span = self.since(start);
        let directives = if self.eat("<") {
            let mut close = self.at;
            while close < self.end && !self.symbol_at(close, ">") {
                close = self.after(close);
            }
            let directives = self.until(close, Self::directives)?;
            self.expect(">")?;
            directives
        } else if self.sees_open('{') {
            self.inside('{', Self::directives)?
        } else {
            return Err(self.expected(if device.is_some() {
                "`{`"
            } else {
                "`gpu`, `cpu` or `{`"
            }));
        };
        Ok(Script { device, directives, span })
    }

    pub fn directives(&mut self) -> Result<Vec<Directive>> {
        let mut directives = Vec::new();
        while !self.done() {
            self.skip_doc_comments();
            if !self.done() && !self.eat(";") {
                directives.extend(self.recovering(Self::directive));
            }
        }
        Ok(directives)
    }

    fn directive(&mut self) -> Result<Directive> {
        let start = self.at;
        let (mut binding, mut args, mut options) = (None, Vec::new(), Vec::<(Name, Value)>::new());
        let keyword = Name { text: "let".to_owned(), span: self.here() };
        if self.eat_word("let") {
            binding = Some(self.name("a name")?);
            self.expect("=")?;
        }
        let end = self.after(self.at + 1);
        let is_call = self.name_at(self.at)
            && self.open_at(self.at + 1, '(')
            && !matches!(self.token(end), Token::Punct(c) if *c != ';');
        let name = if binding.is_some() && !is_call {
            args.push(self.value()?);
            keyword
        } else {
            self.name("a transformation")?
        };
        if is_call {
            self.list('(', |parser| {
                if !parser.symbol_at(parser.at + 1, "=") {
                    return parser.value().map(|value| args.push(value));
                }
                let option = parser.word("an option's name")?;
                if options.iter().any(|(other, _)| other.text == option.text) {
                    let message = format!("`{}` is given twice", option.text);
                    return Err(Diagnostic::error(option.span, message));
                }
                parser.at += 1;
                options.push((option, parser.value()?));
                Ok(())
            })?;
        }
        let span = self.since(start);
        self.semicolon()?;
        Ok(Directive { binding, name, args, options, span })
    }

    fn value(&mut self) -> Result<Value> {
        let start = self.at;
        if self.eat(":") {
            return Ok(Value { kind: ValueKind::Whole, span: self.since(start) });
        }
        let left = match self.wildcard() {
            Some(pattern) => Value { kind: ValueKind::Word(pattern), span: self.since(start) },
            None => self.arithmetic(false)?,
        };
        if !self.eat(":") {
            return Ok(left);
        }
        let kind = ValueKind::Pair([left, self.arithmetic(false)?].into());
        Ok(Value { kind, span: self.since(start) })
    }

    /// A name with `*` or `?` in it, before the `:` of a pair.
    fn wildcard(&mut self) -> Option<String> {
        let (mut pattern, mut at) = (String::new(), self.at);
        while !self.symbol_at(at, ":") {
            match self.token(at) {
                Token::Word(text) | Token::Raw(text) | Token::Literal(text) => pattern += text,
                Token::Punct(sign @ ('*' | '?')) => pattern.push(*sign),
                _ => return None,
            }
            at += 1;
        }
        pattern.contains(['*', '?']).then(|| {
            self.at = at;
            pattern
        })
    }

    /// A sum of products, or one product.
    fn arithmetic(&mut self, product: bool) -> Result<Value> {
        let start = self.at;
        let part = |parser: &mut Self| match product {
            true => parser.nested(Self::simple_value),
            false => parser.arithmetic(true),
        };
        let operators = if product { "*/%" } else { "+-" };
        self.subtree(|parser| {
            let mut left = part(parser)?;
            while let Token::Punct(op) = *parser.peek()
                && operators.contains(op)
            {
                parser.at += 1;
                let kind = ValueKind::Binary(op, [left, part(parser)?].into());
                parser.deepen(start)?;
                left = Value { kind, span: parser.since(start) };
            }
            Ok(left)
        })
    }

    fn simple_value(&mut self) -> Result<Value> {
        let (start, span) = (self.at, self.here());
        if let Some(end) = self.tokens.fragments[start].pop_if(|end| *end <= self.end) {
            let fragment = self.until(end, Self::value);
            self.tokens.fragments[start].push(end);
            return fragment;
        }
        let kind = match self.peek() {
            Token::Punct('-') => {
                self.at += 1;
                let zero = Value { kind: ValueKind::Int(0), span };
                ValueKind::Binary('-', [zero, self.nested(Self::simple_value)?].into())
            }
            Token::Literal(token) => {
                let kind = match literal(token, span)?.kind {
                    ExprKind::Int(value, _) if value <= i64::MAX as u64 => {
                        ValueKind::Int(value as i64)
                    }
                    ExprKind::Int(..) => {
                        return Err(Diagnostic::error(span, "this integer is too large"));
                    }
                    ExprKind::Text(_) => {
                        return Err(self
                            .expected("a name or an integer")
                            .help("leave out the quotes"));
                    }
                    _ => return Err(self.expected("a name or an integer")),
                };
                self.at += 1;
                kind
            }
            Token::Open('[', _) => ValueKind::List(self.list('[', Self::value)?),
            Token::Open('(', close) => {
                let trailing_comma = self.symbol_at(close - 1, ",");
                let mut values = self.list('(', Self::value)?;
                match values.len() {
                    1 if !trailing_comma => values.remove(0).kind,
                    _ => ValueKind::Tuple(values),
                }
            }
            _ => self.word_value()?,
        };
        Ok(Value { kind, span: self.since(start) })
    }

    fn word_value(&mut self) -> Result<ValueKind> {
        if self.sees("*") {
            return Err(self.expected("a value").help("a whole axis is `:`"));
        }
        let mut word = self.word("a value")?.text;
        while let Token::Punct(joint @ ('$' | '.')) = *self.peek() {
            self.at += 1;
            let (Token::Word(part) | Token::Raw(part) | Token::Literal(part)) = self.peek() else {
                return Err(self.expected("a name or a number"));
            };
            word = format!("{word}{joint}{part}");
            self.at += 1;
        }
        Ok(if self.sees_open('[') {
            ValueKind::Subscripted(word, self.list('[', Self::value)?)
        } else if self.sees_open('(') {
            ValueKind::Call(word, self.list('(', Self::value)?)
        } else {
            ValueKind::Word(word)
        })
    }
}
