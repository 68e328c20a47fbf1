//! Checks a launch against the reference on random data, and times it.

use super::random_data::RandomData;
use super::{any_order, reference};
use crate::__private::{Arg, Kernel, RawArray, bind_sizes};
use crate::compare::worst_error;
use crate::{Error, ErrorKind, Queue};
use kernel_ir::reference::Value;
use kernel_ir::{Argument, ArrayId, ArrayKind, Program, Scalar, Type};
use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

const MOST_RUNS: usize = 15;
/// No further timed run starts after this long.
const PATIENCE: Duration = Duration::from_millis(200);

/// What a launcher's `auto_test` measured. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestReport {
    /// The kernel's name.
    pub kernel: String,
    /// The device's name.
    pub device: String,
    /// The largest difference from the reference, as a share of its array's largest magnitude.
    pub error: f64,
    /// The median time of a launch on the device.
    pub time: Duration,
    /// The floating-point operations that the mathematics needs, with each value of a rule that
    /// holds a reduction computed once. It does not depend on the schedule.
    pub flops: u64,
    /// The size of the arguments and outputs, counting twice those changed in place.
    pub bytes: u64,
}

impl TestReport {
    /// Billions of floating-point operations a second.
    pub fn gflops_per_second(&self) -> f64 {
        self.flops as f64 / self.time.as_nanos().max(1) as f64
    }

    /// Billions of bytes a second.
    pub fn gigabytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.time.as_nanos().max(1) as f64
    }
}

impl fmt::Display for TestReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TestReport { kernel, device, error, time, .. } = self;
        let (flops, bytes) = (self.gflops_per_second(), self.gigabytes_per_second());
        write!(f, "{kernel} on {device}: error {error:.1e}, {time:.1?}, ")?;
        write!(f, "{flops:.2} GFLOP/s, {bytes:.2} GB/s")
    }
}

/// The relative error that rounding explains in a result of type `ty`. The narrowest float that
/// the kernel stores decides.
pub fn tolerance(program: &Program, ty: Type) -> f64 {
    let of = |ty: Type| match ty.scalar().real() {
        Scalar::F16 | Scalar::BF16 => 1e-2,
        Scalar::F32 => 1e-4,
        Scalar::F64 => 1e-11,
        _ => 0.0,
    };
    let computed = program.arrays.iter().map(|array| array.ty).filter(|ty| ty.scalar().bytes() > 2);
    let computed = computed.chain(program.scalars.iter().map(|scalar| scalar.ty));
    if of(ty) == 0.0 { 0.0 } else { computed.map(of).fold(of(ty), f64::max) }
}

impl Kernel {
    /// `sizes` and `scalars` follow the program's lists of them.
    pub fn auto_test(
        &self,
        queue: &Queue,
        sizes: &[usize],
        scalars: &[Arg],
    ) -> Result<TestReport, Error> {
        let program = &self.spec().program;
        let given: Vec<_> = program.sizes.iter().copied().zip(sizes.iter().copied()).collect();
        let sizes = bind_sizes(program, &given, &[])?;
        let kind = |id: &ArrayId| program.array(*id).kind;

        let mut random = RandomData::new(program, &sizes);
        let mut host = vec![Vec::new(); program.arrays.len()];
        let mut device = BTreeMap::<ArrayId, RawArray>::new();
        let ids = || program.array_ids().filter(|id| program.array(*id).is_argument());
        for (id, array) in ids().zip(self.allocate_all(queue, ids(), &sizes)?) {
            // Outputs too, so that an element that the launch forgets shows.
            host[id.0] = random.array(id, array.shape().iter().product());
            array.write_bytes(&host[id.0])?;
            device.insert(id, array);
        }
        let arg = |argument: &Argument| match *argument {
            Argument::Array(id) => Arg::Array(&device[&id]),
            Argument::Scalar(at) => scalars[at],
            Argument::Size(var) => Arg::Size(sizes[var.0 as usize] as usize),
        };
        let args: Vec<Arg> = program.arguments.iter().map(arg).collect();
        let of_kind = |wanted| device.iter().filter(move |(id, _)| kind(id) == wanted);
        let outputs: Vec<&RawArray> = of_kind(ArrayKind::Output).map(|(_, array)| array).collect();
        let in_place: Vec<_> =
            of_kind(ArrayKind::InPlace).map(|(id, array)| (array, host[id.0].clone())).collect();

        let values = program.scalars.iter().zip(scalars).map(|(scalar, arg)| match arg {
            Arg::Scalar(bytes) => Value::read(bytes, scalar.ty),
            _ => panic!("`{}` is a scalar", scalar.name),
        });
        let flops = reference::run(program, &sizes, &values.collect::<Vec<_>>(), &mut host)?;

        self.launch_into(queue, &args, &outputs)?;
        queue.finish()?;
        let (mut error, in_any_order) = (0f64, any_order::arrays(program));
        for (id, array) in of_kind(ArrayKind::Output).chain(of_kind(ArrayKind::InPlace)) {
            let (ty, got) = (array.ty(), array.to_bytes()?);
            let mut own = worst_error(ty, &got, &host[id.0]);
            let mut caveat = "";
            if in_any_order.contains(id) {
                let [got, want] = [&got, &host[id.0]].map(|bytes| any_order::sorted(ty, bytes));
                own = own.min(worst_error(ty, &got, &want));
                caveat = ", even once sorted; it may depend on the order of atomic updates";
            }
            let (name, allowed) = (&program.array(*id).name, tolerance(program, array.ty()));
            if own > allowed {
                let message = format!(
                    "`{name}` differs from the reference by {own:.1e} of its largest magnitude, \
                     and rounding explains at most {allowed:.1e}{caveat}"
                );
                let error = Error::new(ErrorKind::Mismatch, message);
                return Err(error.in_kernel(&program.name).at_argument(name));
            }
            error = error.max(own);
        }

        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || (times.len() < MOST_RUNS && start.elapsed() < PATIENCE) {
            in_place.iter().try_for_each(|(array, bytes)| array.write_bytes(bytes))?;
            times.push(queue.time(|| self.launch_into(queue, &args, &outputs))?.1);
        }
        times.sort();
        let moved = ids().map(|id| &host[id.0]).chain(in_place.iter().map(|(_, bytes)| bytes));
        Ok(TestReport {
            kernel: program.name.clone(),
            device: queue.device().name().into(),
            error,
            time: times[times.len() / 2],
            flops,
            bytes: moved.map(|bytes| bytes.len() as u64).sum(),
        })
    }
}
