//! What joins kernels: `use`, the headings of derived kernels, and the generics of a call.

use super::ast::{Expr, ExprKind, Generic, Kernel, Name};
use super::parser::Parser;
use super::tokens::Token;
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{Exported, Span, Structure};
use std::sync::Arc;

/// The kernels that those of one macro call can name.
#[derive(Debug, Default)]
pub struct Callable {
    pub kernels: Vec<Kernel>,
    pub imports: Vec<Import>,
}

/// One name of a `use`.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: Name,
    /// The runs of tokens that make up its path.
    pub path: Vec<Span>,
    /// `None` until the macro at that path has handed it over.
    pub kernel: Option<Exported>,
}

/// `vjp(batch(F, over = [u]), wrt = [u])`
#[derive(Clone, Debug)]
pub struct Derivation {
    pub source: Name,
    /// From the innermost, each with the arguments that it names.
    pub steps: Vec<(Derive, Vec<Name>, Span)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derive {
    Batch,
    Jvp,
    Vjp,
}

const DERIVES: [(&str, &str, Derive); 3] =
    [("batch", "over", Derive::Batch), ("jvp", "wrt", Derive::Jvp), ("vjp", "wrt", Derive::Vjp)];

impl Import {
    fn structure(&self) -> Option<&Arc<Structure>> {
        self.kernel.as_ref()?.structure.as_ref()
    }
}

impl Callable {
    pub fn import(&self, name: &str) -> Option<&Import> {
        self.imports.iter().find(|import| import.name.text == name && import.structure().is_none())
    }

    pub fn structs(&self) -> impl Iterator<Item = (&Import, &Arc<Structure>)> {
        self.imports.iter().filter_map(|import| Some((import, import.structure()?)))
    }

    pub fn kernels(&self, name: &str) -> impl Iterator<Item = &Kernel> {
        self.kernels.iter().filter(move |kernel| kernel.name.text == name)
    }

    /// The name of the kernel that one is derived from in the end, unless it is derived from itself.
    pub fn origin<'a>(&'a self, mut name: &'a Name) -> Option<&'a Name> {
        for _ in 0..=self.kernels.len() {
            match self.kernels(&name.text).next().and_then(|kernel| kernel.derivation.as_ref()) {
                Some(derivation) => name = &derivation.source,
                None => return Some(name),
            }
        }
        None
    }

    fn generics(&self, source: &Name) -> Option<Vec<Generic>> {
        let origin = &self.origin(source)?.text;
        let Some(import) = self.import(origin) else {
            return Some(self.kernels(origin).next()?.generics.clone());
        };
        let name = |text: &String| Name { text: text.clone(), span: import.name.span };
        let generic = |text| Generic { name: name(text), choices: Vec::new() };
        Some(import.kernel.as_ref()?.generics.iter().map(generic).collect())
    }
}

impl Parser {
    /// What the macros of other kernels have put before the user's tokens, one for each `use` in order.
    pub fn handed_over(&mut self) -> Vec<Vec<u8>> {
        let mut all = Vec::new();
        while self.sees("@")
            && let Token::Literal(text) = self.token(self.at + 1)
            && let Ok(bytes) = syn::parse_str::<syn::LitByteStr>(text)
        {
            all.insert(0, bytes.value());
            self.at += 2;
        }
        all
    }

    pub fn sees_use(&self) -> bool {
        self.sees_word("use") && (self.name_at(self.at + 1) || self.symbol_at(self.at + 1, "::"))
    }

    pub fn use_item(&mut self) -> Result<Vec<Import>> {
        self.at += 1;
        let imports = self.use_tree(&[])?;
        self.semicolon().map(|()| imports)
    }

    fn use_tree(&mut self, prefix: &[Span]) -> Result<Vec<Import>> {
        let start = self.at;
        self.eat("::");
        loop {
            let path = |parser: &Self| [prefix, &[parser.since(start)]].concat();
            if self.sees_open('{') && self.at > start {
                let path = path(self);
                return Ok(self
                    .list('{', |parser| parser.use_tree(&path))?
                    .into_iter()
                    .flatten()
                    .collect());
            }
            let help = "a macro cannot list a module: name each kernel";
            let name = self.name("a kernel's name").map_err(|error| error.help(help))?;
            if !self.eat("::") {
                let path = path(self);
                let name = if self.eat_word("as") { self.name("a name")? } else { name };
                return Ok(vec![Import { name, path, kernel: None }]);
            }
        }
    }

    /// What follows `kernel Name =`.
    pub fn derivation(&mut self) -> Result<Derivation> {
        let (start, word) = (self.at, self.name("`batch`, `jvp` or `vjp`")?);
        let Some((_, option, derive)) = DERIVES.into_iter().find(|each| each.0 == word.text) else {
            let error =
                Diagnostic::error(word.span, "a kernel is derived with `batch`, `jvp` or `vjp`");
            let error = error.help("write `kernel Reverse = vjp(F, wrt = [u]);`");
            return Err(error.nearest(&word.text, DERIVES.map(|each| each.0)));
        };
        let (mut derivation, arguments) = self.inside('(', |parser| {
            let inner = match parser.open_at(parser.at + 1, '(') {
                true => parser.derivation()?,
                false => Derivation { source: parser.name("a kernel's name")?, steps: Vec::new() },
            };
            if !(parser.eat(",") && parser.eat_word(option) && parser.eat("=")) {
                let help = format!("write `{}({}, {option} = [u])`", word.text, inner.source.text);
                return Err(parser.expected(&format!("`{option} = […]`")).help(help));
            }
            let arguments = parser.list('[', |parser| {
                let name = parser.name("an argument's name")?;
                match parser.sees(".") || parser.sees_open('[') {
                    true => Err(parser.expected("`,`").help("name the whole argument, not a part")),
                    false => Ok(name),
                }
            })?;
            parser.eat(",");
            Ok((inner, arguments))
        })?;
        derivation.steps.push((derive, arguments, self.since(start)));
        Ok(derivation)
    }

    /// What follows `Name::<`. The generics become the call's first argument.
    pub fn generic_call(&mut self, name: Name) -> Result<ExprKind> {
        let (start, mut generics) = (self.at, Vec::new());
        while !self.eat(">") {
            generics.push(self.term()?);
            if !self.sees(">") {
                self.expect(",")?;
            }
        }
        let generics = Expr { kind: ExprKind::Generics(generics), span: self.since(start) };
        Ok(ExprKind::Call(name, [vec![generics], self.list('(', Self::expr)?].concat()))
    }

    /// Lets each kernel see the others, and gives a derived one its source's generics.
    pub fn link(&mut self, kernels: &mut [Kernel], mut imports: Vec<Import>, handed: &[Vec<u8>]) {
        for (import, bytes) in imports.iter_mut().zip(handed) {
            import.kernel = Exported::from_bytes(bytes);
            if import.kernel.is_none() {
                let message = "this kernel was compiled by another version of `kernel-runtime`";
                self.errors.push(Diagnostic::error(import.name.span, message));
            }
        }
        for (at, Import { name, .. }) in imports.iter().enumerate() {
            let earlier = imports[..at].iter().map(|other| &other.name);
            if earlier
                .chain(kernels.iter().map(|each| &each.name))
                .any(|other| other.text == name.text)
            {
                let message = format!("there is already a kernel named `{}`", name.text);
                self.errors.push(Diagnostic::error(name.span, message).help("rename it with `as`"));
            }
        }
        let callable = Arc::new(Callable { kernels: kernels.to_vec(), imports });
        self.exports.iter_mut().for_each(|export| export.scope.callable = callable.clone());
        for kernel in kernels {
            kernel.callable = callable.clone();
            let Some(Derivation { source, .. }) = &kernel.derivation else { continue };
            kernel.generics = callable.generics(source).unwrap_or_default();
            let body = kernel.statements.iter().map(|each| each.span);
            let body = body.chain(kernel.rules.iter().map(|rule| rule.name.span));
            let body = body.chain(kernel.assumptions.iter().map(|each| each.0.span));
            let mut body = body.chain(
                kernel.domains.iter().flat_map(|each| &each.indices).map(|index| index.span),
            );
            if let Some(first) = body.next() {
                let help = "only `transforms` can follow it: to add statements, write a kernel that calls it";
                self.errors
                    .push(Diagnostic::error(first, "a derived kernel has no body").help(help));
            }
        }
    }
}
