//! The processes that share a solve. With no `mpi` feature there is one.

#[cfg(feature = "mpi")]
mod processes {
    use anyhow::Context;
    use mpi::collective::SystemOperation;
    use mpi::environment::Universe;
    use mpi::point_to_point::send_receive_replace_into;
    use mpi::topology::SimpleCommunicator;
    use mpi::traits::{Communicator, CommunicatorCollectives};

    pub struct Ranks {
        world: SimpleCommunicator,
        _universe: Universe,
    }

    impl Ranks {
        pub fn start() -> anyhow::Result<Ranks> {
            // The host queue and OpenCL drivers have threads, which make no MPI calls.
            let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled)
                .context("MPI was started twice")?;
            Ok(Ranks { world: universe.world(), _universe: universe })
        }

        pub fn count(&self) -> usize {
            self.world.size() as usize
        }

        pub fn own(&self) -> usize {
            self.world.rank() as usize
        }

        /// This rank's number among those on its machine.
        pub fn own_on_machine(&self) -> usize {
            self.world.split_shared(0).rank() as usize
        }

        pub fn sum(&self, own: f64) -> f64 {
            let mut sum = 0.0;
            self.world.all_reduce_into(&own, &mut sum, SystemOperation::sum());
            sum
        }

        pub fn swap_with(&self, other: usize, values: &mut [f64]) {
            let other = self.world.process_at_rank(other as i32);
            send_receive_replace_into(values, &other, &other);
        }

        /// Ends every rank, as the others may be waiting for this one.
        pub fn abort(&self) -> ! {
            self.world.abort(1)
        }
    }
}

#[cfg(not(feature = "mpi"))]
mod processes {
    pub struct Ranks;

    impl Ranks {
        pub fn start() -> anyhow::Result<Ranks> {
            Ok(Ranks)
        }

        pub fn count(&self) -> usize {
            1
        }

        pub fn own(&self) -> usize {
            0
        }

        pub fn own_on_machine(&self) -> usize {
            0
        }

        pub fn sum(&self, own: f64) -> f64 {
            own
        }

        pub fn swap_with(&self, _: usize, _: &mut [f64]) {
            unreachable!("a lone rank has no neighbour")
        }

        pub fn abort(&self) -> ! {
            std::process::exit(1)
        }
    }
}

pub use processes::Ranks;

use kernel_runtime::{Array, Device, Dyn, Error, Queue};
use sem::Mesh;
use std::ops::Range;

impl Ranks {
    /// The ranks on a machine take its best kind of device in turn.
    pub fn queue(&self) -> Result<Queue, Error> {
        let best = sem::queue_with_f64()?.device().clone();
        let mut alike = Device::all();
        alike.retain(|other| (other.backend(), other.name()) == (best.backend(), best.name()));
        Queue::on(&alike[self.own_on_machine() % alike.len()])
    }

    /// This rank's slab of the mesh.
    pub fn part(&self, whole: Mesh) -> Mesh {
        let cut = |rank: usize| whole.side * rank / self.count();
        Mesh { layers: cut(self.own())..cut(self.own() + 1), ..whole }
    }

    /// Replaces a scalar on the device with its sum over the ranks.
    pub fn sum_in_place(&self, scalar: &mut Array<f64, ()>) -> Result<(), Error> {
        match self.count() {
            1 => Ok(()),
            _ => scalar.write(0, &[self.sum(scalar.to_scalar()?)]),
        }
    }
}

/// The sums in the work array that a neighbouring rank also adds to.
pub struct Interface {
    neighbour: usize,
    start: usize,
    own: Vec<f64>,
    other: Vec<f64>,
}

impl Interface {
    /// Even ranks go upward first and odd ranks downward, so that all pairs swap at once.
    pub fn both(ranks: &Ranks, lower: Range<usize>, upper: Range<usize>) -> Vec<Interface> {
        let mut sides = [(ranks.own() + 1, upper), (ranks.own().wrapping_sub(1), lower)];
        sides.rotate_left(ranks.own() % 2);
        let shared = sides.into_iter().filter(|(neighbour, _)| *neighbour < ranks.count());
        let interface = |(neighbour, sums): (usize, Range<usize>)| {
            let own = vec![0.0; sums.len()];
            Interface { neighbour, start: sums.start, other: own.clone(), own }
        };
        shared.map(interface).collect()
    }

    pub fn exchange(&mut self, ranks: &Ranks, work: &mut Array<f64, (Dyn,)>) -> Result<(), Error> {
        work.read(self.start, &mut self.own)?;
        self.other.copy_from_slice(&self.own);
        ranks.swap_with(self.neighbour, &mut self.other);
        self.own.iter_mut().zip(&self.other).for_each(|(own, other)| *own += other);
        work.write(self.start, &self.own)
    }
}
