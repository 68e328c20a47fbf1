//! Kernel text, compiled while the test runs and launched through the untyped interface.

use crate::targets::each_variant;
use kernel_compiler::diagnostics::{Diagnostic, Severity};
use kernel_compiler::pipeline::{Compiled, compile_text};
use kernel_ir::reference::Value;
use kernel_ir::spec::{Spec, Target};
use kernel_ir::{Argument, ArrayKind, Program, Type};
use kernel_runtime::__private::{self, Arg, Kernel, RawArray};
use kernel_runtime::{Device, Element, Error, ErrorKind, Queue};
use std::collections::BTreeMap;

/// One kernel and the arguments to run it on.
pub struct Case {
    kernel: Kernel,
    pub report: String,
    pub warnings: Vec<Diagnostic>,
    sizes: BTreeMap<String, usize>,
    data: BTreeMap<String, (Type, Vec<u8>)>,
}

/// The outputs and the in-place arguments, by name.
pub struct Outputs(BTreeMap<String, (Type, Vec<u8>)>);

/// The messages with which the compiler refuses a kernel, each followed by its help and notes.
#[track_caller]
pub fn refusal(text: &str) -> String {
    let Err(errors) = compile_text(text) else { panic!("the kernel was accepted") };
    assert!(errors.iter().all(|error| error.severity != Severity::Bug), "{}", messages(&errors));
    messages(&errors)
}

fn messages(diagnostics: &[Diagnostic]) -> String {
    let lines = diagnostics.iter().flat_map(|each| {
        [&each.message].into_iter().chain(&each.help).chain(each.notes.iter().map(|note| &note.1))
    });
    lines.map(|line| format!("{line}\n")).collect()
}

impl Case {
    /// Compiles text that holds one kernel, with one instance.
    #[track_caller]
    pub fn new(text: &str) -> Case {
        let mut compiled = match compile_text(text) {
            Ok(compiled) => compiled,
            Err(errors) => panic!("the kernel was refused:\n{}", messages(&errors)),
        };
        assert_eq!(compiled.len(), 1, "a case has one kernel");
        let Compiled { spec, report, warnings, .. } = compiled.remove(0);
        let (sizes, data) = Default::default();
        Case { kernel: Kernel::from_spec(spec), report, warnings, sizes, data }
    }

    pub fn spec(&self) -> &Spec {
        self.kernel.spec()
    }

    /// The source of the first schedule.
    pub fn source(&self, target: Target) -> &str {
        self.spec().variants[0].source(target).expect("the target can express the kernel")
    }

    /// Every size needs a value, also one that only shapes name.
    pub fn size(mut self, name: &str, value: usize) -> Case {
        self.sizes.insert(name.into(), value);
        self
    }

    /// An array's elements in row-major order.
    pub fn array<T: Element>(mut self, name: &str, elements: &[T]) -> Case {
        self.data.insert(name.into(), (T::TYPE, __private::to_bytes(elements).to_vec()));
        self
    }

    pub fn scalar<T: Element>(self, name: &str, value: T) -> Case {
        self.array(name, &[value])
    }

    /// Compares every target and schedule with the reference, on random arrays.
    pub fn check_random(&self) {
        self.check_random_unless(|_, _| false);
    }

    /// The same, but a launch may fail in a way that `expected` accepts for its device.
    pub fn check_random_unless(&self, expected: impl Fn(&Device, &Error) -> bool) {
        let program = &self.spec().program;
        let sizes: Vec<usize> =
            program.sizes.iter().map(|n| self.size_of(program.vars.name(*n))).collect();
        let scalars =
            program.scalars.iter().map(|each| Arg::Scalar(self.bytes(&each.name, each.ty)));
        let scalars: Vec<Arg> = scalars.collect();
        each_variant(self.spec(), |queue| match self.kernel.auto_test(queue, &sizes, &scalars) {
            Err(error) if !expected(queue.device(), &error) => Err(error),
            _ => Ok(()),
        });
    }

    /// Compares every target and schedule with the reference, and gives the reference's results.
    pub fn run(&self) -> Outputs {
        let host = Queue::host().expect("the host is always there");
        let expected =
            self.call(&host, Kernel::reference).unwrap_or_else(|e| panic!("reference: {e}"));
        self.run_each(|got| {
            for (name, (ty, expected)) in &expected.0 {
                let got = &got.0[name].1;
                let error = __private::worst_error(*ty, got, expected);
                let allowed = __private::tolerance(&self.spec().program, *ty);
                if error > allowed {
                    let pairs = got.chunks(ty.bytes()).zip(expected.chunks(ty.bytes())).enumerate();
                    let wrong =
                        pairs.filter(|(_, (a, b))| __private::worst_error(*ty, a, b) > allowed);
                    let shown = wrong.take(8).map(|(at, (a, b))| {
                        let (a, b) = (Value::read(a, *ty), Value::read(b, *ty));
                        format!("\n  element {at} is {a:?}, not {b:?}")
                    });
                    panic!("`{name}` differs from the reference:{}", shown.collect::<String>());
                }
            }
        });
        expected
    }

    /// Hands each target's and schedule's own results to `check`.
    pub fn run_each(&self, mut check: impl FnMut(&Outputs)) {
        each_variant(self.spec(), |queue| self.call(queue, Kernel::launch).map(|got| check(&got)));
    }

    /// Asserts that the reference and every launch fail in this way, with `words` in the message.
    pub fn fails(&self, kind: ErrorKind, words: &str) {
        let check = |result: Result<Outputs, Error>| {
            let Err(error) = result else { panic!("there was no error") };
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(words), "{error}");
            Ok(())
        };
        each_variant(self.spec(), |queue| {
            check(self.call(queue, Kernel::reference))?;
            check(self.call(queue, Kernel::launch))
        });
    }

    fn size_of(&self, name: &str) -> usize {
        *self.sizes.get(name).unwrap_or_else(|| panic!("the case gives no size `{name}`"))
    }

    fn bytes(&self, name: &str, ty: Type) -> &[u8] {
        let (given, bytes) =
            self.data.get(name).unwrap_or_else(|| panic!("the case gives no `{name}`"));
        assert_eq!(*given, ty, "the type of `{name}`");
        bytes
    }

    fn call(
        &self,
        queue: &Queue,
        how: fn(&Kernel, &Queue, &[Arg]) -> Result<Vec<RawArray>, Error>,
    ) -> Result<Outputs, Error> {
        let program: &Program = &self.spec().program;
        let given = program.sizes.iter().map(|n| (*n, self.size_of(program.vars.name(*n))));
        let sizes = __private::bind_sizes(program, &given.collect::<Vec<_>>(), &[])?;
        let mut arrays = BTreeMap::new();
        for argument in &program.arguments {
            if let Argument::Array(id) = *argument {
                let (array, declared) =
                    (self.kernel.allocate(queue, id, &sizes)?, program.array(id));
                array.write_bytes(self.bytes(&declared.name, declared.ty))?;
                arrays.insert(id, array);
            }
        }
        let args = program.arguments.iter().map(|argument| match *argument {
            Argument::Array(id) => Arg::Array(&arrays[&id]),
            Argument::Size(var) => Arg::Size(sizes[var.0 as usize] as usize),
            Argument::Scalar(at) => {
                Arg::Scalar(self.bytes(&program.scalars[at].name, program.scalars[at].ty))
            }
        });
        let outputs = how(&self.kernel, queue, &args.collect::<Vec<_>>())?;
        queue.finish()?;
        let ids = program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output);
        arrays.extend(ids.zip(outputs));
        let written = arrays.iter().filter(|(id, _)| !program.array(**id).is_read_only());
        let named = written.map(|(id, array)| {
            Ok((program.array(*id).name.clone(), (array.ty(), array.to_bytes()?)))
        });
        named.collect::<Result<_, Error>>().map(Outputs)
    }
}

impl Outputs {
    #[track_caller]
    pub fn get<T: Element>(&self, name: &str) -> Vec<T> {
        let (ty, bytes) = self.0.get(name).unwrap_or_else(|| panic!("`{name}` is not written"));
        assert_eq!(*ty, T::TYPE, "the type of `{name}`");
        __private::from_bytes(bytes)
    }
}
