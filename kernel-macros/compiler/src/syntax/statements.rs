//! Statements.

use super::ast::{Binding, Expr, ExprKind, FETCHED, Let, Statement, StatementKind};
use super::parser::Parser;
use crate::diagnostics::{Diagnostic, Result};

impl Parser {
    pub fn statement(&mut self) -> Result<Statement> {
        let start = self.at;
        if self.eat_word("for") {
            return self.for_rest(start);
        }
        if self.sees_word("if") {
            return self.if_statement();
        }
        if self.sees_word("while") && !self.sees_assignment() {
            self.at += 1;
            let test = self.test()?;
            let span = self.since(start);
            return Ok(Statement {
                kind: StatementKind::While { test, body: self.block()? },
                span,
            });
        }
        for word in ["loop", "return", "continue", "match"] {
            if self.sees_word(word) && !self.sees_assignment() {
                return Err(Diagnostic::error(self.here(), format!("a kernel has no `{word}`"))
                    .help("use `for` over an index of the domain, `while`, `break` and `if`"));
            }
        }
        let mut kind = if self.sees_word("break") && !self.sees_assignment() {
            self.at += 1;
            StatementKind::Break
        } else if self.sees_word("unique") && self.name_at(self.at + 1) {
            self.at += 1;
            StatementKind::Unique(self.inner_assignment()?)
        } else if self.eat_word("let") {
            StatementKind::Let(self.let_rest()?)
        } else if self.sees_word("gbarrier") && !self.sees_assignment() {
            self.at += 1;
            StatementKind::GlobalBarrier
        } else {
            self.assignment()?
        };
        if self.sees_atomic() && receives_update(&kind) {
            let receiver = Statement { kind, span: self.since(start) }.into();
            kind = StatementKind::Fetch { receiver, update: self.inner_assignment()? };
        }
        let span = self.since(start);
        self.semicolon()?;
        Ok(Statement { kind, span })
    }

    fn sees_atomic(&self) -> bool {
        self.sees_word("atomic") && self.name_at(self.at + 1) && !self.word_at(self.at + 1, "as")
    }

    fn inner_assignment(&mut self) -> Result<Box<Statement>> {
        let start = self.at;
        let kind = self.assignment()?;
        Ok(Statement { kind, span: self.since(start) }.into())
    }

    /// What follows an `=`. An atomic update is left for the caller.
    fn right_side(&mut self) -> Result<Expr> {
        match self.sees_atomic() {
            true => Ok(Expr { kind: ExprKind::Name(FETCHED.into()), span: self.here() }),
            false => self.values(),
        }
    }

    /// Whether the next word is being assigned to. Our keywords are free as names there.
    pub fn sees_assignment(&self) -> bool {
        let next = self.at + 1;
        if self.open_at(next, '[') {
            return !self.symbol_at(self.after(next), "->");
        }
        ["=", ".", ",", "$", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="]
            .iter()
            .any(|symbol| self.symbol_at(next, symbol))
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.inside('{', |parser| {
            let mut body = Vec::new();
            while !parser.done() {
                parser.skip_doc_comments();
                if !parser.done() && !parser.eat(";") {
                    body.extend(parser.recovering(Self::statement));
                }
            }
            Ok(body)
        })
    }

    /// What follows `for`: `t { … }`, `t.rev() { … }` or `i, j { … }`.
    fn for_rest(&mut self, start: usize) -> Result<Statement> {
        let index = self.name("an index")?;
        let descending = self.eat(".");
        if descending {
            if !self.eat_word("rev") {
                return Err(self.expected("`rev()`"));
            }
            self.inside('(', |_| Ok(()))?;
        }
        if self.sees_word("in") {
            let i = &index.text;
            return Err(Diagnostic::error(self.here(), "`for` takes its range from the domain")
                .help(format!("write `domain {{ [{i}]: 0 <= {i} < n }};` and `for {i} {{ … }}`")));
        }
        let span = self.since(start);
        let body = match self.eat(",") {
            true => vec![self.nested(|parser| parser.for_rest(start))?],
            false => self.block()?,
        };
        Ok(Statement { kind: StatementKind::For { index, descending, body }, span })
    }

    fn if_statement(&mut self) -> Result<Statement> {
        let start = self.at;
        self.at += 1;
        let test = self.test()?;
        let span = self.since(start);
        let then = self.block()?;
        let otherwise = match self.eat_word("else") {
            true if self.sees_word("if") => vec![self.nested(Self::if_statement)?],
            true => self.block()?,
            false => Vec::new(),
        };
        Ok(Statement { kind: StatementKind::If { test, then, otherwise }, span })
    }

    /// What follows `let`, up to the `;`.
    pub fn let_rest(&mut self) -> Result<Let> {
        let mut bindings = match self.sees_open('(') {
            true => self.list('(', Self::binding)?,
            false => vec![self.binding()?],
        };
        if bindings.is_empty() {
            return Err(Diagnostic::error(self.since(self.at - 2), "this `let` names nothing"));
        }
        while self.eat(",") {
            bindings.push(self.binding()?);
        }
        if let [Binding { name, ty: Some(ty), .. }] = &bindings[..]
            && (self.sees(";") || self.done())
        {
            let value = Expr { kind: ExprKind::Zeroed(ty.clone()), span: name.span };
            return Ok(Let { bindings, value });
        }
        if !self.eat("=") {
            let help =
                "a `let` gives its first value, or a type that starts as zero: `let t: f64;`";
            return Err(self.expected("`=`").help(help));
        }
        Ok(Let { bindings, value: self.right_side()? })
    }

    fn binding(&mut self) -> Result<Binding> {
        self.eat_word("mut");
        let name = self.name("a name")?;
        let subscripts = if self.sees_open('[') { self.subscripts()? } else { Vec::new() };
        let ty = if self.eat(":") { Some(self.data_type("an element type")?) } else { None };
        Ok(Binding { name, subscripts, ty })
    }

    /// One expression, or a tuple that may lack its parentheses.
    fn values(&mut self) -> Result<Expr> {
        let start = self.at;
        let mut values = vec![self.expr()?];
        while self.eat(",") {
            values.push(self.expr()?);
        }
        Ok(match values.len() {
            1 => values.remove(0),
            _ => Expr { kind: ExprKind::Tuple(values), span: self.since(start) },
        })
    }

    fn assignment(&mut self) -> Result<StatementKind> {
        let atomic = self.sees_atomic();
        self.at += usize::from(atomic);
        if !self.name_at(self.at) && !self.sees_open('(') {
            return Err(self.expected("a statement"));
        }
        let left = self.values()?;
        if matches!(left.kind, ExprKind::Call(..)) && !atomic && (self.sees(";") || self.done()) {
            return Ok(StatementKind::Call(left));
        }
        let op = self.operator().map(|(op, length)| {
            self.at += length;
            op
        });
        if self.sees(":=") {
            return Err(Diagnostic::error(left.span, "this is not the head of a rule").help(
                "a rule is `name(a, b) := value;`, outside any `for` or `if`; an assignment has `=`",
            ));
        }
        if !self.eat("=") {
            let error = self.expected("`=`");
            return Err(match left.kind {
                ExprKind::Name(word) => error.nearest(
                    &word,
                    ["domain", "assume", "transforms", "gbarrier", "atomic", "unique", "kernel"],
                ),
                _ => error,
            });
        }
        let targets = match left.kind {
            ExprKind::Tuple(targets) if !targets.is_empty() => targets,
            _ => vec![left],
        };
        Ok(StatementKind::Assign { targets, op, value: self.right_side()?, atomic })
    }
}

fn receives_update(kind: &StatementKind) -> bool {
    match kind {
        StatementKind::Let(Let { value, .. }) | StatementKind::Assign { value, .. } => {
            matches!(&value.kind, ExprKind::Name(name) if name == FETCHED)
        }
        _ => false,
    }
}
