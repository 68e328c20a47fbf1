//! The kernels that one can call or be derived from, each analysed once.

use super::context::Context;
use super::{Analysis, Choice, Instance};
use crate::compose;
use crate::diagnostics::{Diagnostic, Severity};
use crate::syntax::ast::{Kernel, Name};
use crate::syntax::{Callable, Derivation, Derive};
use kernel_ir::{Argument, ArrayKind, Field, Limit, Program, ScalarArgument, Span};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

type Result<T> = std::result::Result<T, Vec<Diagnostic>>;
type Analysed = Result<Rc<Program>>;

#[derive(Default)]
pub struct Library {
    callable: Arc<Callable>,
    programs: RefCell<Vec<(String, Instance, Analysed)>>,
    /// The kernels that are being analysed, outermost first.
    active: RefCell<Vec<String>>,
}

enum Entry<'a> {
    Written(&'a Kernel),
    Imported(&'a kernel_ir::Exported),
}

pub fn argument_name(program: &Program, argument: Argument) -> &str {
    kernel_ir::argument_name(match argument {
        Argument::Array(id) => &program.array(id).name,
        Argument::Scalar(at) => &program.scalars[at].name,
        Argument::Size(var) => program.vars.name(var),
    })
}

/// The arguments as they are written. A struct has a part for each field.
pub fn written_arguments(program: &Program) -> Vec<&[Argument]> {
    let together =
        |a: &Argument, b: &Argument| argument_name(program, *a) == argument_name(program, *b);
    program.arguments.chunk_by(together).collect()
}

impl Library {
    pub fn new(kernel: &Kernel) -> Rc<Library> {
        let active = vec![kernel.name.text.clone()].into();
        Library { callable: kernel.callable.clone(), programs: Default::default(), active }.into()
    }

    pub fn has(&self, name: &str) -> bool {
        self.callable.import(name).is_some() || self.callable.kernels(name).next().is_some()
    }

    fn entry(&self, name: &Name) -> Result<Entry<'_>> {
        let (text, active) = (&name.text, self.active.borrow());
        let error = |message: String| Diagnostic::error(name.span, message);
        let error = if let Some(first) = active.iter().position(|other| other == text) {
            let through = active[first + 1..].iter().map(|name| format!(", through `{name}`"));
            error(format!("`{text}` is defined in terms of itself{}", String::from_iter(through)))
                .help("a call stands for the callee's statements: to repeat them, use `for` or `while`")
        } else if let Some(import) = self.callable.import(text) {
            match &import.kernel {
                Some(exported) => return Ok(Entry::Imported(exported)),
                None => error(format!("only the macro can find `{text}`, and this is plain text")),
            }
        } else {
            match Vec::from_iter(self.callable.kernels(text))[..] {
                [only] => return Ok(Entry::Written(only)),
                [] => error(format!("there is no kernel named `{text}`"))
                    .help(format!(
                        "for one of another module, write `use path::to::{text};` inside the macro"
                    ))
                    .nearest(text, self.callable.kernels.iter().map(|each| &*each.name.text)),
                _ => error(format!(
                    "several kernels are named `{text}`, and the macro cannot evaluate `cfg`"
                ))
                .help("put them in a macro call of their own, and name that one with `use`"),
            }
        };
        Err(vec![error])
    }

    pub fn instances(&self, name: &Name) -> Result<Vec<Instance>> {
        match self.entry(name)? {
            Entry::Imported(exported) => {
                Ok(exported.instances.iter().map(|each| each.0.clone()).collect())
            }
            Entry::Written(kernel) if kernel.derivation.is_none() => super::instances(kernel),
            Entry::Written(kernel) => self.within(kernel, || {
                kernel.derivation.as_ref().map_or(Ok(Vec::new()), |own| self.instances(&own.source))
            }),
        }
    }

    fn within<T>(&self, kernel: &Kernel, work: impl FnOnce() -> T) -> T {
        self.active.borrow_mut().push(kernel.name.text.clone());
        let result = work();
        self.active.borrow_mut().pop();
        result
    }

    /// A program that has at least the kernel's signature.
    pub fn heading(self: &Rc<Self>, name: &Name, instance: &[Choice]) -> Result<Rc<Program>> {
        match self.entry(name)? {
            Entry::Written(kernel) if kernel.derivation.is_none() => {
                let mut context = Context::new(kernel);
                match context.guarded(|context| context.signature(instance)) {
                    Ok(()) => Ok(context.program.into()),
                    Err(_) => Err(context.messages.diagnostics),
                }
            }
            _ => self.program(name, instance),
        }
    }

    pub fn program(self: &Rc<Self>, name: &Name, instance: &[Choice]) -> Result<Rc<Program>> {
        let kernel = match self.entry(name)? {
            Entry::Written(kernel) => kernel,
            Entry::Imported(exported) => {
                let found = exported.instances.iter().find(|each| each.0 == instance);
                return found.map(|each| each.1.clone().into()).ok_or_else(Vec::new);
            }
        };
        let is_same = |each: &&(String, Instance, _)| each.0 == name.text && each.1 == instance;
        if let Some(known) = self.programs.borrow().iter().find(is_same) {
            return known.2.clone();
        }
        let Analysis { program, mut diagnostics, .. } =
            self.within(kernel, || self.analyse(kernel, instance));
        diagnostics.retain(|each| each.severity != Severity::Warning);
        let result = program.map(Rc::new).ok_or(diagnostics);
        self.programs.borrow_mut().push((name.text.clone(), instance.to_vec(), result.clone()));
        result
    }

    pub fn analyse(self: &Rc<Self>, kernel: &Kernel, instance: &[Choice]) -> Analysis {
        let Some(derivation) = &kernel.derivation else {
            return super::read(self, kernel, instance);
        };
        let derived = Limit::catch(|| self.derive(kernel, derivation, instance));
        match derived
            .unwrap_or_else(|Limit(why)| Err(vec![Diagnostic::error(kernel.name.span, why)]))
        {
            Ok(program) => Analysis { program: Some(program), diagnostics: Vec::new() },
            Err(diagnostics) => Analysis { program: None, diagnostics },
        }
    }

    fn derive(
        self: &Rc<Self>,
        kernel: &Kernel,
        derivation: &Derivation,
        instance: &[Choice],
    ) -> Result<Program> {
        let mut program = Program::clone(&*self.program(&derivation.source, instance)?);
        for (derive, names, span) in &derivation.steps {
            let named =
                named_arguments(&program, *derive, names, *span).map_err(|error| vec![error])?;
            let derived = match derive {
                Derive::Batch => Ok(compose::batch(&program, &named, *span)),
                Derive::Jvp => compose::jvp(&program, &named, *span),
                Derive::Vjp => compose::vjp(&program, &named, *span),
            };
            program = derived.map_err(|error| vec![error])?;
            super::unordered::count_ordered_loops(&mut program);
        }
        (program.name, program.span) = (kernel.name.text.clone(), kernel.name.span);
        program.allows_tf32 |= kernel.tf32;
        if kernel.algebraic {
            program.is_algebraic = true;
            crate::algebra::reorder_sums(&mut program);
        }
        Ok(program)
    }
}

/// The arguments that `over` or `wrt` lists.
fn named_arguments(
    source: &Program,
    derive: Derive,
    names: &[Name],
    span: Span,
) -> crate::diagnostics::Result<Vec<Argument>> {
    let mut found = Vec::new();
    for Name { text, span } in names {
        let error = |problem: String| Diagnostic::error(*span, format!("`{text}` {problem}"));
        let all = || {
            written_arguments(source)
                .into_iter()
                .map(|parts| (parts, argument_name(source, parts[0])))
        };
        let Some((parts, _)) = all().find(|each| each.1 == text) else {
            let is_output = source
                .arrays
                .iter()
                .any(|a| kernel_ir::argument_name(&a.name) == text && a.kind == ArrayKind::Output);
            let problem =
                if is_output { "is an output, and not an argument" } else { "is not an argument" };
            let list = Vec::from_iter(all().map(|each| each.1)).join("`, `");
            return Err(
                error(format!("{problem} of `{}`", source.name)).help(format!("it takes `{list}`"))
            );
        };
        let (mut taken, mut holds) = (Vec::new(), String::new());
        for part in parts {
            let (ty, field) = match *part {
                Argument::Array(id) => (source.array(id).ty, &source.array(id).field),
                Argument::Scalar(at) => {
                    let ScalarArgument { name, ty, field, .. } = &source.scalars[at];
                    let is_split =
                        |Field { of, .. }: &Field| of.fields[of.locate(name).0].ty != *ty;
                    if derive != Derive::Jvp && field.as_ref().is_some_and(is_split) {
                        let problem = format!("has `{name}` at no multiple of the size of `{ty}`");
                        return Err(error(problem)
                            .help("pass the struct as an array of rank 0, or reorder its fields"));
                    }
                    (*ty, field)
                }
                Argument::Size(_) if derive == Derive::Batch => {
                    return Err(error("is a size, which the whole batch shares".into()));
                }
                Argument::Size(_) => {
                    return Err(error("is a size, which has no derivative".into()));
                }
            };
            holds = field.as_ref().map_or(ty.to_string(), |field| field.of.name.clone());
            taken.extend((derive == Derive::Batch || ty.scalar().is_inexact()).then_some(*part));
        }
        let Some(first) = taken.first() else {
            return Err(error(format!("holds `{holds}`, which has no derivative")));
        };
        if found.contains(first) {
            return Err(error("is listed twice".into()));
        }
        found.extend(taken);
    }
    match found.is_empty() {
        true => Err(Diagnostic::error(span, "this lists no argument")),
        false => Ok(found),
    }
}
