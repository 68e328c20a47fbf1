//! Expressions: Rust's, and within a constraint also isl's.

use super::ast::{BinaryOp, Comparison, Expr, ExprKind, Name};
use super::literals::literal;
use super::parser::Parser;
use super::tokens::Token;
use crate::diagnostics::{Diagnostic, Result};
use crate::limits;
use kernel_ir::Span;

/// How tightly comparisons bind; see [`precedence`].
const COMPARISON: u8 = 3;

fn precedence(op: BinaryOp) -> u8 {
    match op {
        BinaryOp::Or => 1,
        BinaryOp::And => 2,
        BinaryOp::BitOr => 4,
        BinaryOp::BitXor => 5,
        BinaryOp::BitAnd => 6,
        BinaryOp::Shl | BinaryOp::Shr => 7,
        BinaryOp::Add | BinaryOp::Sub => 8,
        BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem => 9,
    }
}

pub fn too_deep(span: Span) -> Diagnostic {
    let limit = limits::EXPRESSION_DEPTH;
    Diagnostic::error(span, format!("this expression passes the limit of {limit} operations deep"))
        .help("write a long sum as a reduction, or name parts of it with `let`")
}

impl Parser {
    pub fn expr(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    /// An expression in isl's notation.
    pub fn constraint(&mut self) -> Result<Expr> {
        self.in_constraint = true;
        let result = self.expr();
        self.in_constraint = false;
        result
    }

    /// An expression that a comma ends, even in a constraint.
    fn argument(&mut self) -> Result<Expr> {
        self.binary(if self.in_constraint { COMPARISON + 1 } else { 0 })
    }

    /// An expression that a comparison ends.
    pub fn term(&mut self) -> Result<Expr> {
        self.binary(COMPARISON + 1)
    }

    /// The operator that is next, whether or not an `=` follows, and how many tokens it has.
    pub fn operator(&self) -> Option<(BinaryOp, usize)> {
        let doubled = |c: char| *self.token(self.at + 1) == Token::Punct(c);
        Some(match self.peek() {
            Token::Punct('+') => (BinaryOp::Add, 1),
            Token::Punct('-') => (BinaryOp::Sub, 1),
            Token::Punct('*') => (BinaryOp::Mul, 1),
            Token::Punct('/') => (BinaryOp::Div, 1),
            Token::Punct('%') => (BinaryOp::Rem, 1),
            Token::Punct('^') => (BinaryOp::BitXor, 1),
            Token::Punct('&') if doubled('&') => (BinaryOp::And, 2),
            Token::Punct('&') => (BinaryOp::BitAnd, 1),
            Token::Punct('|') if doubled('|') => (BinaryOp::Or, 2),
            Token::Punct('|') => (BinaryOp::BitOr, 1),
            Token::Punct('<') if doubled('<') => (BinaryOp::Shl, 2),
            Token::Punct('>') if doubled('>') => (BinaryOp::Shr, 2),
            Token::Word(word) if self.in_constraint => match word.as_str() {
                "and" => (BinaryOp::And, 1),
                "or" => (BinaryOp::Or, 1),
                "mod" => (BinaryOp::Rem, 1),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn comparison(&self) -> Option<(Comparison, usize)> {
        let Token::Punct(first) = self.peek() else { return None };
        Some(match (first, self.symbol_at(self.at + 1, "=")) {
            ('=', true) => (Comparison::Eq, 2),
            ('!', true) => (Comparison::Ne, 2),
            ('<', true) => (Comparison::Le, 2),
            ('>', true) => (Comparison::Ge, 2),
            ('<', false) if !self.sees("<<") => (Comparison::Lt, 1),
            ('>', false) if !self.sees(">>") => (Comparison::Gt, 1),
            ('=', false) if self.in_constraint => (Comparison::Eq, 1),
            _ => return None,
        })
    }

    /// Counts one more operation above a tree that began at `start`.
    pub fn deepen(&mut self, start: usize) -> Result<()> {
        self.height += 1;
        if self.height > limits::EXPRESSION_DEPTH {
            Err(too_deep(self.since(start)))
        } else {
            Ok(())
        }
    }

    /// Parses a subtree, leaving in `height` the greater of its height and its elder siblings'.
    pub fn subtree<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let siblings = std::mem::take(&mut self.height);
        let result = parse(self);
        self.height = if result.is_ok() { self.height.max(siblings) } else { 0 };
        result
    }

    pub fn binary(&mut self, least: u8) -> Result<Expr> {
        self.subtree(|parser| parser.operations(least))
    }

    fn operations(&mut self, least: u8) -> Result<Expr> {
        let start = self.at;
        let mut left = self.prefixed()?;
        loop {
            let listed = self.in_constraint && self.sees(",");
            let kind = if self.eat_word("as") {
                ExprKind::Cast(left.into(), self.name("a type")?)
            } else if least <= COMPARISON && (listed || self.comparison().is_some()) {
                self.comparisons(left)?
            } else {
                let Some((op, length)) = self.operator() else { break };
                if precedence(op) < least || self.symbol_at(self.at + length, "=") {
                    break;
                }
                if self.sees("**") {
                    let span = Span { first: self.at as u32, last: self.at as u32 + 1 };
                    return Err(Diagnostic::error(span, "there is no `**` operator")
                        .help("write `pow(x, y)`"));
                }
                self.at += length;
                ExprKind::Binary(op, [left, self.binary(precedence(op) + 1)?].into())
            };
            self.deepen(start)?;
            left = Expr { kind, span: self.since(start) };
        }
        Ok(left)
    }

    fn comparisons(&mut self, first: Expr) -> Result<ExprKind> {
        let (mut groups, mut group, mut comparisons) = (Vec::new(), vec![first], Vec::new());
        loop {
            if let Some((comparison, length)) = self.comparison() {
                self.at += length;
                comparisons.push(comparison);
                groups.push(std::mem::take(&mut group));
            } else if !(self.in_constraint && self.eat(",")) {
                break;
            }
            group.push(self.binary(COMPARISON + 1)?);
        }
        if comparisons.is_empty() {
            return Err(self.expected("a comparison"));
        }
        groups.push(group);
        Ok(ExprKind::Compare(groups, comparisons))
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.at;
        // A `macro_rules!` fragment is one operand, as if it had parentheses.
        if let Some(end) = self.tokens.fragments[start].pop_if(|end| *end <= self.end) {
            let fragment = self.until(end, Self::expr);
            self.tokens.fragments[start].push(end);
            return self.suffixed(fragment?, start);
        }
        let kind = if self.eat("-") {
            ExprKind::Negate(self.nested(Self::prefixed)?.into())
        } else if self.eat("!") {
            ExprKind::Not(self.nested(Self::prefixed)?.into())
        } else if self.in_constraint && self.eat_word("not") {
            ExprKind::Not(self.nested(|parser| parser.binary(COMPARISON))?.into())
        } else if self.in_constraint && self.eat_word("exists") {
            match self.sees_open('(') && !self.symbol_at(self.after(self.at), ":") {
                true => self.inside('(', Self::exists)?,
                false => self.nested(Self::exists)?,
            }
        } else {
            let operand = self.operand()?;
            return self.suffixed(operand, start);
        };
        self.deepen(start)?;
        Ok(Expr { kind, span: self.since(start) })
    }

    fn exists(&mut self) -> Result<ExprKind> {
        let names = match self.sees_open('(') {
            true => self.list('(', |parser| parser.name("a variable"))?,
            false => {
                let mut names = vec![self.name("a variable")?];
                while self.eat(",") {
                    names.push(self.name("a variable")?);
                }
                names
            }
        };
        self.expect(":")?;
        Ok(ExprKind::Exists(names, self.expr()?.into()))
    }

    fn suffixed(&mut self, mut expr: Expr, start: usize) -> Result<Expr> {
        while self.sees(".") && !self.sees("..") || self.sees_open('[') {
            if self.sees_open('[') {
                if let ExprKind::Element { .. } = expr.kind {
                    return Err(Diagnostic::error(
                        self.here(),
                        "only an array's name takes subscripts",
                    )
                    .help("write `a[i, j]` rather than `a[i][j]`"));
                }
                let kind = ExprKind::Index(expr.into(), self.subscripts()?);
                self.deepen(start)?;
                expr = Expr { kind, span: self.since(start) };
                continue;
            }
            self.at += 1;
            let field = match self.peek() {
                Token::Literal(text) => {
                    let mut name = Name { text: text.clone(), span: self.here() };
                    self.at += 1;
                    // Rust reads the end of `pair.0.1` as one float.
                    if let Some((outer, inner)) = name.text.clone().split_once('.') {
                        let outer = Name { text: outer.to_owned(), ..name };
                        expr = Expr {
                            kind: ExprKind::Field(expr.into(), outer),
                            span: self.since(start),
                        };
                        name.text = inner.to_owned();
                    }
                    name
                }
                _ => self.name("a lane or a method")?,
            };
            let kind = if self.sees_open('(') {
                let mut args = self.list('(', Self::argument)?;
                args.insert(0, expr);
                ExprKind::Call(field, args)
            } else {
                ExprKind::Field(expr.into(), field)
            };
            self.deepen(start)?;
            expr = Expr { kind, span: self.since(start) };
        }
        Ok(expr)
    }

    fn operand(&mut self) -> Result<Expr> {
        let start = self.at;
        let kind = match self.peek() {
            Token::Literal(token) => {
                let expr = literal(token, self.here())?;
                if self.in_constraint {
                    check_integer(token, &expr)?;
                }
                self.at += 1;
                return Ok(expr);
            }
            Token::Open('(', _) => {
                let mut parts = self.list('(', Self::expr)?;
                match parts.len() {
                    1 => return Ok(Expr { span: self.since(start), ..parts.remove(0) }),
                    _ => ExprKind::Tuple(parts),
                }
            }
            Token::Open('[', _) => self.inside('[', Self::elements)?,
            Token::Open('{', _) => return self.value_block(),
            Token::Word(word) if word == "if" => self.nested(Self::conditional)?,
            Token::Word(word) if word == "true" || word == "false" => {
                ExprKind::Bool(self.word("a value")?.text == "true")
            }
            Token::Punct('@') => {
                return Err(self
                    .expected("a value")
                    .help("a reduction binds its index without `@`"));
            }
            _ => self.named()?,
        };
        self.deepen(start)?;
        Ok(Expr { kind, span: self.since(start) })
    }

    /// `a, b, c` or `value; count`.
    fn elements(&mut self) -> Result<ExprKind> {
        if self.done() {
            return Ok(ExprKind::List(Vec::new()));
        }
        let first = self.argument()?;
        if self.eat(";") {
            return Ok(ExprKind::Repeat([first, self.argument()?].into()));
        }
        if !self.done() {
            self.expect(",")?;
        }
        Ok(ExprKind::List([first].into_iter().chain(self.rest_of_list(Self::argument)?).collect()))
    }

    fn named(&mut self) -> Result<ExprKind> {
        let name = self.name("a value")?;
        if self.eat("::<") {
            return self.generic_call(name);
        }
        if self.eat("::") {
            let mut item = self.name("a constant")?;
            if item.text == "consts" && self.eat("::") {
                item = self.name("a constant")?;
            }
            return Ok(match self.sees_open('(') {
                true if item.text == "new" || item.text == "splat" => {
                    ExprKind::Call(name, self.list('(', Self::argument)?)
                }
                true => ExprKind::Call(item, self.list('(', Self::argument)?),
                false => ExprKind::Path(name, item),
            });
        }
        let label = if self.eat("$") { Some(self.word("a label")?.text) } else { None };
        Ok(if label.is_some() || self.sees_open('[') {
            ExprKind::Element { array: name, label, subscripts: self.subscripts()? }
        } else if self.sees_open('(') {
            ExprKind::Call(name, self.list('(', Self::argument)?)
        } else if self.sees_fields() {
            self.struct_literal(name)?
        } else {
            ExprKind::Name(name.text)
        })
    }

    pub fn subscripts(&mut self) -> Result<Vec<Expr>> {
        self.list('[', |parser| {
            if parser.eat(":") {
                return Ok(Expr { kind: ExprKind::Whole, span: parser.since(parser.at - 1) });
            }
            let subscript = parser.argument()?;
            match parser.sees(":") {
                true => Err(parser.expected("`,`").help(
                    "`:` stands only for a whole axis: name a range with `let part[i] = a[i + 10];`",
                )),
                false => Ok(subscript),
            }
        })
    }

    fn conditional(&mut self) -> Result<ExprKind> {
        let start = self.at;
        self.at += 1;
        let (test, then) = (self.test()?, self.value_block()?);
        if !self.eat_word("else") {
            return Err(Diagnostic::error(
                self.since(start),
                "this `if` is a value, so it needs an `else`",
            ));
        }
        let otherwise =
            if self.sees_word("if") { self.subtree(Self::operand)? } else { self.value_block()? };
        Ok(ExprKind::If([test, then, otherwise].into()))
    }

    /// The condition of an `if`.
    pub fn test(&mut self) -> Result<Expr> {
        let outer = self.test_end.replace(self.end);
        let test = self.expr();
        self.test_end = outer;
        let test = test?;
        for (written, meant) in [("and", "&&"), ("or", "||")] {
            if self.sees_word(written) {
                let help = format!("outside `domain` and `assume`, write `{meant}`");
                return Err(self.expected("`{`").help(help));
            }
        }
        if self.sees("=") {
            return Err(self.expected("`{`").help("to compare, write `==`"));
        }
        Ok(test)
    }

    /// `{ let a = …; value }`
    pub fn value_block(&mut self) -> Result<Expr> {
        let start = self.at;
        let (lets, value) = self.inside('{', |parser| {
            let mut lets = Vec::new();
            while parser.eat_word("let") {
                lets.push(parser.let_rest()?);
                parser.expect(";")?;
            }
            let value = parser.expr()?;
            if !parser.done() {
                return Err(parser.expected("`}`").help(
                    "a block that gives a value holds `let`s and then that value, with no `;` after it",
                ));
            }
            Ok((lets, value))
        })?;
        if lets.is_empty() {
            return Ok(value);
        }
        self.deepen(start)?;
        Ok(Expr { kind: ExprKind::Block(lets, value.into()), span: self.since(start) })
    }
}

/// Explains the two ways in which isl's implicit multiplication fails to be Rust tokens.
fn check_integer(token: &str, expr: &Expr) -> Result<()> {
    let digits = token.find(|c: char| !c.is_ascii_digit()).unwrap_or(token.len());
    let (factor, rest) = token.split_at(digits);
    let message = match &expr.kind {
        ExprKind::Float(..) if rest.starts_with(['e', 'E']) => {
            format!("Rust reads `{token}` as a float, and a constraint takes only integers")
        }
        ExprKind::Int(_, suffix) if suffix == rest && !rest.is_empty() => {
            if rest == "usize" || kernel_ir::Scalar::ALL.iter().any(|ty| ty.name() == rest) {
                return Ok(());
            }
            format!("`{token}` needs its `*` written out")
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error(expr.span, message).help(format!("write `{factor}*{rest}`")))
}
