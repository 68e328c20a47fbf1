//! The items of a macro call, and which kernel each belongs to.

use super::ast::{Attribute, Declaration, Domain, Export, Function, Kernel, Rule, Type};
use super::parser::Parser;
use super::tokens::Token;
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{Preamble, Span};
use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

type Declarations = Vec<Arc<Declaration>>;

const PLACES: [&str; 6] = ["opencl", "cuda", "c", "ispc", "gpu", "cpu"];

impl Parser {
    /// Declarations directly above a kernel's heading serve it and every later kernel.
    pub fn kernels(&mut self) -> Vec<Kernel> {
        let mut kernels: Vec<Kernel> = Vec::new();
        let (mut shared, mut own, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        let (mut lost, mut imports, handed) = (false, Vec::new(), self.handed_over());
        self.damage.unread = !self.errors.is_empty();
        self.damage.body = self.damage.unread;
        let mut shared_damage = Default::default();
        while !self.done() {
            let attributes = self.attributes();
            if self.sees_kernel() {
                self.check_distinct(&pending);
                match kernels.last_mut() {
                    Some(previous) => self.close(previous, &shared, take(&mut own), &pending),
                    None => shared_damage = take(&mut self.damage),
                }
                self.give_scopes(&shared, &pending);
                shared.append(&mut pending);
                self.damage = Clone::clone(&shared_damage);
                kernels.extend(self.recovering(|parser| parser.heading(attributes)));
                continue;
            }
            if self.sees_data() {
                pending.extend(self.recovering(|parser| parser.exporting(attributes)));
                continue;
            }
            self.refuse_attributes(&attributes);
            if self.done() || self.eat(";") {
                continue;
            }
            if self.sees_word("include") && self.symbol_at(self.at + 1, "!") {
                self.recovering(Self::include);
            } else if self.sees_use() {
                imports.extend(self.recovering(Self::use_item).into_iter().flatten());
            } else if self.sees_declaration() {
                pending.extend(self.recovering(Self::declaration).map(Arc::new));
            } else if let Some(kernel) = kernels.last_mut() {
                own.append(&mut pending);
                self.recovering(|parser| parser.body_item(kernel));
            } else {
                let reported = self.errors.len();
                self.recovering(|parser| Err::<(), _>(parser.expected_kernel()));
                if std::mem::replace(&mut lost, true) {
                    self.errors.truncate(reported);
                }
            }
        }
        own.append(&mut pending);
        match kernels.last_mut() {
            Some(last) => self.close(last, &shared, own, &[]),
            None if !self.exports.is_empty() => self.give_scopes(&[], &own),
            None if self.errors.is_empty() => self.errors.push(self.expected_kernel()),
            None => {}
        }
        for (at, kernel) in kernels.iter().enumerate() {
            let conditional = kernel.attributes.iter().any(|attribute| attribute.name == "cfg");
            if !conditional && kernels[..at].iter().any(|other| other.name.text == kernel.name.text)
            {
                let message = format!("there is already a kernel named `{}`", kernel.name.text);
                self.errors.push(Diagnostic::error(kernel.name.span, message));
            }
        }
        self.link(&mut kernels, imports, &handed);
        kernels
    }

    pub fn refuse_attributes(&mut self, attributes: &[Attribute]) {
        if let Some(attribute) = attributes.iter().find(|attribute| attribute.name != "doc") {
            let message = "an attribute goes on a kernel, an argument, a struct or a `pub const`";
            self.errors.push(Diagnostic::error(attribute.span, message));
        }
    }

    /// A struct or a constant, which it notes if Rust gets it too.
    fn exporting(&mut self, attributes: Vec<Attribute>) -> Result<Arc<Declaration>> {
        let (declaration, item) = self.data(attributes)?;
        let declaration = Arc::new(declaration);
        if let Some((item, name)) = item.zip(declaration.name()) {
            let scope = Kernel::empty(name.clone());
            self.exports.push(Export { declaration: declaration.clone(), item, scope });
        }
        Ok(declaration)
    }

    /// The exports in `group` see it and `shared`.
    fn give_scopes(&mut self, shared: &[Arc<Declaration>], group: &[Arc<Declaration>]) {
        for Export { declaration, scope, .. } in &mut self.exports {
            if group.iter().any(|member| Arc::ptr_eq(member, declaration)) {
                scope.declarations = [shared, group, std::slice::from_ref(declaration)].concat();
                scope.damage = self.damage.clone();
            }
        }
    }

    fn expected_kernel(&self) -> Diagnostic {
        self.expected("a kernel's signature")
            .help("start with `kernel Name(a: [f32; n]) -> (out: [f32; n]);`")
    }

    /// `following` stands between this kernel and the next; it supplies names that nothing else does.
    fn close(
        &mut self,
        kernel: &mut Kernel,
        shared: &[Arc<Declaration>],
        own: Declarations,
        following: &[Arc<Declaration>],
    ) {
        self.check_distinct(&own);
        self.give_scopes(shared, &own);
        let checked = following.iter().filter(|declaration| match &***declaration {
            Declaration::Const(..) | Declaration::Struct(_) => true,
            Declaration::Function(function) => function.body.is_some(),
            Declaration::Preamble(_) => false,
        });
        kernel.declarations = checked.chain(shared).cloned().chain(own).collect();
        kernel.damage = take(&mut self.damage);
    }

    fn check_distinct(&mut self, declarations: &[Arc<Declaration>]) {
        let mut seen = BTreeSet::new();
        for name in declarations.iter().filter_map(|declaration| declaration.name()) {
            if !seen.insert(&name.text) {
                let message = format!("`{}` is declared twice", name.text);
                self.errors.push(Diagnostic::error(name.span, message));
            }
        }
    }

    /// The file's tokens are already in place after it.
    fn include(&mut self) -> Result<()> {
        self.at += 2;
        self.inside('(', |parser| parser.string("a file's name"))?;
        self.expect(";")
    }

    fn sees_preamble(&self) -> bool {
        let text =
            if self.open_at(self.at + 1, '(') { self.after(self.at + 1) } else { self.at + 1 };
        self.sees_word("preamble") && matches!(self.token(text), Token::Literal(_))
    }

    fn sees_declaration(&self) -> bool {
        ["fn", "extern"].iter().any(|word| self.sees_word(word))
            || self.sees_preamble()
            || self.sees("#") && self.word_at(self.at + 1, "include")
    }

    fn declaration(&mut self) -> Result<Declaration> {
        if self.eat("#") {
            self.at += 1;
            let span = self.here();
            let name = self.string("a file's name in quotes")?;
            self.eat(";");
            let text = self.device_code(&format!("#include \"{name}\""), span)?;
            Ok(Declaration::Preamble(Preamble { text, only: Vec::new(), device: None }))
        } else if self.eat_word("preamble") {
            self.preamble().map(Declaration::Preamble)
        } else {
            self.function().map(Declaration::Function)
        }
    }

    fn preamble(&mut self) -> Result<Preamble> {
        let (mut only, mut device) = (Vec::new(), None);
        if self.sees_open('(') {
            self.list('(', |parser| {
                let place = parser.name("a target, a kind of device or `device = \"…\"`")?;
                if place.text == "device" {
                    parser.expect("=")?;
                    device = Some(parser.string("part of a device's name")?);
                } else if PLACES.contains(&place.text.as_str()) {
                    only.push(place.text);
                } else {
                    let message = format!("`{}` is not a target or a kind of device", place.text);
                    return Err(Diagnostic::error(place.span, message)
                        .help(format!("choose from {}", PLACES.join(", "))));
                }
                Ok(())
            })?;
        }
        let span = self.here();
        let text = self.string("device code in a string")?;
        let text = self.device_code(&text, span)?;
        self.semicolon()?;
        Ok(Preamble { text, only, device })
    }

    fn device_code(&mut self, text: &str, span: Span) -> Result<String> {
        let place = self.tokens.table.ends(span).0;
        self.files.device_code(text, place).map_err(|message| Diagnostic::error(span, message))
    }

    fn function(&mut self) -> Result<Function> {
        let foreign = self.eat_word("extern");
        if !self.eat_word("fn") {
            return Err(self.expected("`fn`"));
        }
        let name = self.name("the function's name")?;
        let ty = |parser: &mut Self| match foreign {
            true => Ok(Type { name: parser.name("an element type")?, shape: Vec::new() }),
            false => parser.data_type("an element type"),
        };
        let params = self.list('(', |parser| {
            let name = parser.name("a parameter's name")?;
            if !foreign && !parser.sees(":") {
                return Ok((name, None));
            }
            parser.expect(":")?;
            Ok((name, Some(ty(parser)?)))
        })?;
        let mut result = None;
        if foreign || self.sees("->") {
            self.expect("->")?;
            if self.sees_open('(') && !foreign {
                return Err(self
                    .expected("an element type")
                    .help("a function that gives a tuple leaves its result type out"));
            }
            result = Some(ty(self)?);
        }
        let body = match foreign {
            true => self.semicolon().map(|()| None)?,
            false => Some(self.value_block()?),
        };
        Ok(Function { name, params, result, body })
    }

    fn body_item(&mut self, kernel: &mut Kernel) -> Result<()> {
        let next = self.at + 1;
        let assigned = self.sees_assignment();
        let head_end = if self.open_at(next, '(') { self.after(next) } else { next };
        if self.name_at(self.at) && self.symbol_at(head_end, ":=") {
            kernel.rules.push(self.rule()?);
        } else if !assigned && self.eat_word("domain") {
            kernel.domains.push(self.domain()?);
        } else if !assigned && self.eat_word("assume") {
            let assumption = self.constraint()?;
            let text = self.text(assumption.span);
            self.semicolon()?;
            kernel.assumptions.push((assumption, text));
        } else if !assigned && self.sees_word("transforms") {
            let script = self.script()?;
            let clashes = |other: &&crate::script::Script| {
                other.device.is_none() || script.device.is_none() || other.device == script.device
            };
            match kernel.scripts.iter().find(clashes) {
                Some(other) => self.errors.push(
                    Diagnostic::error(
                        script.span,
                        "a `transforms` block above already serves this kind of device",
                    )
                    .help("write one plain block, or one `transforms gpu` and one `transforms cpu`")
                    .note(other.span, "the other block"),
                ),
                None => kernel.scripts.push(script),
            }
        } else {
            kernel.statements.push(self.statement()?);
        }
        Ok(())
    }

    fn rule(&mut self) -> Result<Rule> {
        let name = self.name("the rule's name")?;
        let params = match self.sees_open('(') {
            true => self.list('(', |parser| parser.name("a parameter's name"))?,
            false => Vec::new(),
        };
        self.expect(":=")?;
        let body = self.expr()?;
        self.semicolon()?;
        Ok(Rule { name, params, body })
    }

    fn domain(&mut self) -> Result<Domain> {
        let mut sizes = Vec::new();
        let mut read_sizes = |parser: &mut Self| {
            if parser.sees_open('[') && parser.symbol_at(parser.after(parser.at), "->") {
                sizes.extend(parser.list('[', |parser| parser.name("a size"))?);
                parser.at += 2;
            }
            Ok(())
        };
        read_sizes(self)?;
        let set = |parser: &mut Self| {
            let indices = match parser.done() || parser.sees(":") {
                true => Vec::new(),
                false => parser
                    .list('[', |parser| parser.name("an index"))
                    .map_err(|error| error.help("a domain is `{ [i, j]: 0 <= i, j < n }`"))?,
            };
            if !parser.done() {
                parser.expect(":")?;
            }
            Ok((indices, if parser.done() { None } else { Some(parser.constraint()?) }))
        };
        let (indices, constraint) = self.inside('{', |parser| {
            read_sizes(parser)?;
            if parser.sees_open('{') { parser.inside('{', set) } else { set(parser) }
        })?;
        self.eat(";");
        Ok(Domain { sizes, indices, constraint })
    }
}
