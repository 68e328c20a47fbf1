//! A kernel's heading: attributes, name, instance lists and parameters.

use super::ast::{Attribute, Generic, Kernel, Layout, Mode, Parameter};
use super::parser::Parser;
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::Span;

impl Parser {
    pub fn skip_doc_comments(&mut self) {
        while self.sees("#") && self.open_at(self.at + 1, '[') && self.word_at(self.at + 2, "doc") {
            self.at = self.after(self.at + 1);
        }
    }

    /// Parses what follows an attribute's name.
    pub(super) fn attribute_rest<T>(
        &mut self,
        attribute: &Attribute,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let resume = std::mem::replace(&mut self.at, attribute.span.first as usize + 1);
        let result = self.inside('[', |parser| {
            parser.at += 1;
            parse(parser)
        });
        self.at = resume;
        result
    }

    /// The heading that [`Parser::sees_kernel`] saw, as a kernel with an empty body.
    pub fn heading(&mut self, attributes: Vec<Attribute>) -> Result<Kernel> {
        let visibility = self.visibility();
        self.at += 1;
        let mut kernel = Kernel { visibility, ..Kernel::empty(self.name("the kernel's name")?) };
        for attribute in attributes {
            if let Err(error) = self.kernel_attribute(attribute, &mut kernel) {
                self.errors.push(error);
            }
        }
        if self.recovering(|parser| parser.signature(&mut kernel)).is_none() {
            self.damage.signature = true;
        }
        Ok(kernel)
    }

    fn kernel_attribute(&mut self, attribute: Attribute, kernel: &mut Kernel) -> Result<()> {
        match attribute.name.as_str() {
            "ispc" => kernel.ispc = Some(self.attribute_rest(&attribute, |_| Ok(attribute.span))?),
            "tf32" => kernel.tf32 = self.attribute_rest(&attribute, |_| Ok(true))?,
            "algebraic" => kernel.algebraic = self.attribute_rest(&attribute, |_| Ok(true))?,
            "specialise" => self.specialise(&attribute, kernel)?,
            "tuned" => self.tuned(&attribute, kernel)?,
            "allow" => self.allow(attribute, kernel),
            _ => kernel.attributes.push(attribute),
        }
        Ok(())
    }

    fn signature(&mut self, kernel: &mut Kernel) -> Result<()> {
        if self.eat("=") {
            kernel.derivation = Some(self.derivation()?);
            return self.semicolon();
        }
        if self.eat("<") {
            while !self.eat(">") {
                let name = self.name("a name")?;
                if !self.eat_word("in") {
                    return Err(self
                        .expected("`in`")
                        .help("list the instances: `<T in [f32, f64], N in [4, 8]>`"));
                }
                kernel.generics.push(Generic { name, choices: self.list('[', Self::expr)? });
                if !self.sees(">") {
                    self.expect(",")?;
                }
            }
        }
        kernel.inputs = self.parameters(false)?;
        if self.eat("->") {
            if !self.sees_open('(') {
                return Err(self.expected("`(`").help("outputs have names: `-> (out: [f32; n])`"));
            }
            kernel.outputs = self.parameters(true)?;
        }
        if self.sees_open('{') {
            return Err(self
                .expected("`;`")
                .help("the signature ends with `;`, and the body follows it with no braces"));
        }
        self.semicolon()
    }

    fn parameters(&mut self, output: bool) -> Result<Vec<Parameter>> {
        let parameters = self.list('(', |parser| {
            let start = parser.at;
            let error = match parser.parameter(output) {
                Ok(parameter) => return Ok(Some(parameter)),
                Err(error) => error,
            };
            parser.errors.push(error);
            parser.damage.signature = true;
            parser.at = start;
            while !parser.done() && !parser.sees(",") {
                parser.skip();
            }
            Ok(None)
        })?;
        Ok(parameters.into_iter().flatten().collect())
    }

    fn parameter(&mut self, output: bool) -> Result<Parameter> {
        let mut layout = None;
        for attribute in self.attributes() {
            match attribute.name.as_str() {
                "doc" => {}
                "layout" => {
                    let given = self.attribute_rest(&attribute, |p| p.inside('(', Self::layout))?;
                    layout = Some((given, attribute.span));
                }
                other => {
                    let message = format!("an argument has no attribute `{other}`");
                    return Err(
                        Diagnostic::error(attribute.span, message).nearest(other, ["layout"])
                    );
                }
            }
        }
        if self.sees_word("mut") {
            return Err(self
                .expected("a name")
                .help("`mut` goes with the type: `a: mut [f32; n]`"));
        }
        let name = self.name("an argument's name")?;
        self.expect(":")?;
        if self.sees("&") {
            return Err(self
                .expected("a type")
                .help("an input is `[f32; n]`, and an array changed in place is `mut [f32; n]`"));
        }
        let mode_span = self.here();
        let mode = if self.eat_word("mut") {
            Mode::Mut
        } else if self.eat_word("constant") {
            Mode::Constant
        } else {
            Mode::Plain
        };
        let (ty, shape) = if self.sees_open('[') {
            self.inside('[', |parser| {
                if parser.sees_open('[') {
                    return Err(parser
                        .expected("an element type")
                        .help("a matrix is `[f32; n, m]`, and a short vector is `f32x4`"));
                }
                let ty = parser.name("an element type")?;
                if !parser.done() {
                    parser.expect(";")?;
                }
                Ok((ty, Some(parser.rest_of_list(Self::expr)?)))
            })?
        } else {
            (self.name("a type")?, output.then(Vec::new))
        };
        let parameter = Parameter { name, ty, shape, mode, layout };
        check_mode(&parameter, output, mode_span)?;
        Ok(parameter)
    }

    fn layout(&mut self) -> Result<Layout> {
        const CHOICES: &str = "`C`, `F`, `any`, `fields` or `strides(…)`";
        Ok(if self.eat_word("C") {
            Layout::RowMajor
        } else if self.eat_word("F") {
            Layout::ColumnMajor
        } else if self.eat_word("any") {
            Layout::Any
        } else if self.eat_word("fields") {
            Layout::Fields
        } else if self.eat_word("strides") {
            Layout::Strides(self.list('(', Self::expr)?)
        } else {
            return Err(self.expected(CHOICES));
        })
    }
}

fn check_mode(parameter: &Parameter, output: bool, span: Span) -> Result<()> {
    let (name, ty) = (&parameter.name.text, &parameter.ty.text);
    if parameter.mode != Mode::Plain && output {
        return Err(Diagnostic::error(
            span,
            "an output is always writable, and takes no qualifier",
        ));
    }
    if parameter.shape.is_none() && (parameter.mode != Mode::Plain || parameter.layout.is_some()) {
        let span = parameter.layout.as_ref().map_or(span, |layout| layout.1);
        return Err(Diagnostic::error(
            span,
            format!("this applies to arrays, and `{name}` is a value"),
        )
        .help(format!("an array of one element is `[{ty}]`")));
    }
    Ok(())
}
