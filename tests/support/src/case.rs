//! Kernel text, compiled while the test runs and launched through the untyped interface.

use crate::targets::{Reach, within_reach};
use kernel_compiler::diagnostics::{Diagnostic, Lint, Severity};
use kernel_compiler::pipeline::{Compiled, compile, compile_text};
use kernel_compiler::syntax;
use kernel_ir::reference::Value;
use kernel_ir::spec::{Spec, Target};
use kernel_ir::{Argument, ArrayId, ArrayKind, Program, Type};
use kernel_runtime::__private::{self, Arg, Kernel, RandomData, RawArray};
use kernel_runtime::{Device, Element, Error, ErrorKind, Queue};
use std::collections::BTreeMap;

type Data = BTreeMap<String, (Type, Vec<u8>)>;
type Evaluate = fn(&Kernel, &Queue, &[Arg]) -> Result<Vec<RawArray>, Error>;

/// One kernel and the arguments to run it on.
pub struct Case {
    kernel: Kernel,
    pub report: String,
    pub warnings: Vec<Diagnostic>,
    sizes: BTreeMap<String, usize>,
    data: Data,
    reach: Reach,
}

/// The outputs and the in-place arguments, by name.
pub struct Outputs(Data);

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
        Case::of(compile_text(text))
    }

    /// The same for the last of several kernels. The others are there to be called.
    #[track_caller]
    pub fn last(text: &str) -> Case {
        let parsed = syntax::parse_text(text);
        assert_eq!(parsed.errors, []);
        Case::of(compile(&parsed.kernels[parsed.kernels.len() - 1..]).kernels.remove(0))
    }

    #[track_caller]
    fn of(compiled: Result<Vec<Compiled>, Vec<Diagnostic>>) -> Case {
        let mut compiled = match compiled {
            Ok(compiled) => compiled,
            Err(errors) => panic!("the kernel was refused:\n{}", messages(&errors)),
        };
        assert_eq!(compiled.len(), 1, "a case has one kernel");
        let Compiled { spec, report, warnings, .. } = compiled.remove(0);
        let is_bug = |warning: &Diagnostic| warning.lint == Some(Lint::SchedulerBug);
        assert!(!warnings.iter().any(is_bug), "{}", messages(&warnings));
        let (sizes, data) = Default::default();
        let (kernel, reach) = (Kernel::from_spec(spec), Reach::Everywhere);
        Case { kernel, report, warnings, sizes, data, reach }
    }

    /// For a kernel that is slow to build: a GPU's schedules run only on OpenCL and CUDA, and a
    /// CPU's only on the host.
    pub fn on_own_targets(self) -> Case {
        Case { reach: Reach::OwnTargets, ..self }
    }

    pub fn spec(&self) -> &Spec {
        self.kernel.spec()
    }

    /// The source of the first schedule.
    pub fn source(&self, target: Target) -> &str {
        self.spec().variants[0].source(target).expect("the target can express the kernel")
    }

    /// The candidate that a launch on this queue takes at the sizes given. The kernel must take only
    /// arrays.
    pub fn chosen(&self, queue: &Queue) -> usize {
        let (program, sizes) = (&self.spec().program, self.sizes().expect("the sizes are valid"));
        let arrays = program.arguments.iter().map(|argument| match *argument {
            Argument::Array(id) => self.kernel.allocate(queue, id, &sizes).expect("there is room"),
            _ => panic!("the kernel takes something other than arrays"),
        });
        let arrays = Vec::from_iter(arrays);
        let args = Vec::from_iter(arrays.iter().map(Arg::Array));
        self.kernel.chosen(queue, &args).expect("a candidate fits")
    }

    /// One launch, of the candidate that the sizes choose.
    pub fn run_on(&self, queue: &Queue) -> Outputs {
        self.call(queue, &self.data, Kernel::launch).unwrap_or_else(|error| panic!("{error}"))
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
        let (program, sizes) = (&self.spec().program, self.sizes().expect("the sizes are valid"));
        let (mut random, mut data) = (RandomData::new(program, &sizes), self.data.clone());
        for argument in &program.arguments {
            let Argument::Array(id) = *argument else { continue };
            let array = program.array(id);
            let extents = array.shape.iter().map(|e| e.eval(&|n| sizes[n.0 as usize]).unwrap());
            let bytes = random.array(id, extents.product::<i64>() as usize);
            data.insert(array.name.clone(), (array.ty, bytes));
        }
        let reference = self.reference(&data);
        within_reach(self.spec(), self.reach, |queue| {
            match self.call(queue, &data, launch_over_noise) {
                Err(error) if expected(queue.device(), &error) => Ok(()),
                result => result.map(|got| self.compare(&got, &reference)),
            }
        });
    }

    /// Compares every target and schedule with the reference, and gives the reference's results.
    pub fn run(&self) -> Outputs {
        let reference = self.reference(&self.data);
        self.run_each(|got| self.compare(got, &reference));
        reference
    }

    /// The reference's results, with nothing launched.
    pub fn expected(&self) -> Outputs {
        self.reference(&self.data)
    }

    /// Why the reference fails, with nothing launched.
    pub fn reference_error(&self) -> Error {
        let host = Queue::host().expect("the host is always there");
        self.call(&host, &self.data, Kernel::reference).err().expect("the reference fails")
    }

    /// Hands each target's and schedule's own results to `check`.
    pub fn run_each(&self, mut check: impl FnMut(&Outputs)) {
        within_reach(self.spec(), self.reach, |queue| {
            self.call(queue, &self.data, Kernel::launch).map(|got| check(&got))
        });
    }

    /// Asserts that the reference and every launch fail in this way, with `words` in the message.
    pub fn fails(&self, kind: ErrorKind, words: &str) {
        let check = |result: Result<Outputs, Error>| {
            let Err(error) = result else { panic!("there was no error") };
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(words), "{error}");
            Ok(())
        };
        within_reach(self.spec(), self.reach, |queue| {
            check(self.call(queue, &self.data, Kernel::reference))?;
            check(self.call(queue, &self.data, Kernel::launch))
        });
    }

    fn reference(&self, data: &Data) -> Outputs {
        let host = Queue::host().expect("the host is always there");
        self.call(&host, data, Kernel::reference).unwrap_or_else(|e| panic!("reference: {e}"))
    }

    fn compare(&self, got: &Outputs, reference: &Outputs) {
        for (name, (ty, expected)) in &reference.0 {
            let (got, allowed) = (&got.0[name].1, __private::tolerance(&self.spec().program, *ty));
            if __private::worst_error(*ty, got, expected) > allowed {
                let pairs = got.chunks(ty.bytes()).zip(expected.chunks(ty.bytes())).enumerate();
                let wrong = pairs.filter(|(_, (a, b))| __private::worst_error(*ty, a, b) > allowed);
                let shown = wrong.take(8).map(|(at, (a, b))| {
                    let (a, b) = (Value::read(a, *ty), Value::read(b, *ty));
                    format!("\n  element {at} is {a:?}, not {b:?}")
                });
                panic!("`{name}` differs from the reference:{}", shown.collect::<String>());
            }
        }
    }

    /// By the numbers of the program's variables.
    fn sizes(&self) -> Result<Vec<i64>, Error> {
        let program = &self.spec().program;
        let given = program.given_sizes().map(|n| {
            let name = program.vars.name(n);
            (n, *self.sizes.get(name).unwrap_or_else(|| panic!("the case gives no size `{name}`")))
        });
        __private::bind_sizes(program, &given.collect::<Vec<_>>(), &[])
    }

    fn call(&self, queue: &Queue, data: &Data, how: Evaluate) -> Result<Outputs, Error> {
        let (program, sizes) = (&self.spec().program, self.sizes()?);
        let mut arrays = BTreeMap::new();
        for argument in &program.arguments {
            if let Argument::Array(id) = *argument {
                let (array, declared) =
                    (self.kernel.allocate(queue, id, &sizes)?, program.array(id));
                array.write_bytes(bytes(data, &declared.name, declared.ty))?;
                arrays.insert(id, array);
            }
        }
        let args = program.arguments.iter().map(|argument| match *argument {
            Argument::Array(id) => Arg::Array(&arrays[&id]),
            Argument::Size(var) => Arg::Size(sizes[var.0 as usize] as usize),
            Argument::Scalar(at) => {
                Arg::Scalar(bytes(data, &program.scalars[at].name, program.scalars[at].ty))
            }
        });
        let outputs = how(&self.kernel, queue, &args.collect::<Vec<_>>())?;
        queue.finish()?;
        arrays.extend(output_ids(program).zip(outputs));
        let written = arrays.iter().filter(|(id, _)| !program.array(**id).is_read_only());
        let named = written.map(|(id, array)| {
            Ok((program.array(*id).name.clone(), (array.ty(), array.to_bytes()?)))
        });
        named.collect::<Result<_, Error>>().map(Outputs)
    }
}

fn bytes<'a>(data: &'a Data, name: &str, ty: Type) -> &'a [u8] {
    let (given, bytes) = data.get(name).unwrap_or_else(|| panic!("the case gives no `{name}`"));
    assert_eq!(*given, ty, "the type of `{name}`");
    bytes
}

fn output_ids(program: &Program) -> impl Iterator<Item = ArrayId> {
    program.array_ids().filter(|id| program.array(*id).kind == ArrayKind::Output)
}

/// Launches into outputs that are not zero, so that an element which the launch forgets shows.
fn launch_over_noise(kernel: &Kernel, queue: &Queue, args: &[Arg]) -> Result<Vec<RawArray>, Error> {
    let (program, sizes) = (&kernel.spec().program, kernel.sizes(args)?);
    let (mut random, mut outputs) = (RandomData::new(program, &sizes), Vec::new());
    for id in output_ids(program) {
        let array = kernel.allocate(queue, id, &sizes)?;
        array.write_bytes(&random.array(id, array.shape().iter().product()))?;
        outputs.push(array);
    }
    kernel.launch_into(queue, args, &Vec::from_iter(&outputs))?;
    Ok(outputs)
}

impl Outputs {
    #[track_caller]
    pub fn get<T: Element>(&self, name: &str) -> Vec<T> {
        let (ty, bytes) = self.0.get(name).unwrap_or_else(|| panic!("`{name}` is not written"));
        assert_eq!(*ty, T::TYPE, "the type of `{name}`");
        __private::from_bytes(bytes)
    }
}
