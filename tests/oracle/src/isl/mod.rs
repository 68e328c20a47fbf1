//! A safe binding to the few things that we ask of the system's isl.
//!
//! Each question has an isl context of its own, so nothing is shared between threads.

mod ffi;

use kernel_compiler::solver::integer::{Piece, Polyhedron};
use std::ffi::{c_int, c_long, c_uint};
use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// The longest that isl may take over a projection.
const PATIENCE: Duration = Duration::from_secs(20);

/// A constant, then a coefficient for each variable.
type Row = Vec<i64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The question took more operations than it was allowed.
    Quota,
    /// A number does not fit in a C `long`.
    Overflow,
    /// isl reported some other error.
    Failed,
}

/// One of the points, if there are any.
pub fn sample(polyhedron: &Polyhedron, quota: u32) -> Result<Option<Vec<i64>>, Error> {
    let context = Context::new(quota)?;
    // SAFETY: the set is given up to isl, and the point lives until its last use.
    unsafe {
        let point = ffi::isl_set_sample_point(context.set(polyhedron)?.release());
        let point = context.own(point, ffi::isl_point_free)?;
        if context.count(ffi::isl_point_is_void(point.raw))? == 1 {
            return Ok(None);
        }
        let at = |at| ffi::isl_point_get_coordinate_val(point.raw, ffi::VARIABLE, at as c_int);
        (0..polyhedron.variables)
            .map(|n| context.integer(at(n)))
            .collect::<Result<_, _>>()
            .map(Some)
    }
}

/// The greatest value of a variable, if it has one. There must be a point.
pub fn maximum(polyhedron: &Polyhedron, variable: usize, quota: u32) -> Result<Option<i64>, Error> {
    let context = Context::new(quota)?;
    let set = context.set(polyhedron)?;
    // SAFETY: isl checks the position, takes the spaces and only borrows the rest.
    unsafe {
        let space = ffi::isl_local_space_from_space(context.space(polyhedron));
        let objective = ffi::isl_aff_var_on_domain(space, ffi::VARIABLE, variable as c_uint);
        let objective = context.own(objective, ffi::isl_aff_free)?;
        let greatest = ffi::isl_set_max_val(set.raw, objective.raw);
        let greatest = context.own(greatest, ffi::isl_val_free)?;
        match context.count(ffi::isl_val_is_infty(greatest.raw))? {
            0 => context.integer(greatest.release()).map(Some),
            _ => Ok(None),
        }
    }
}

/// The values that the first `kept` variables take, as a union.
pub fn project(polyhedron: &Polyhedron, kept: usize, quota: u32) -> Result<Vec<Piece>, Error> {
    let context = Context::new(quota)?;
    let set = context.projection(polyhedron, kept)?.release();
    // SAFETY: isl checks the positions. Each set is given up to the next call or owned.
    unsafe {
        let set =
            context.own(context.patiently(|| ffi::isl_set_compute_divs(set)), ffi::isl_set_free)?;
        let list = ffi::isl_set_get_basic_set_list(set.raw);
        let list = context.own(list, ffi::isl_basic_set_list_free)?;
        let piece = |at| {
            let piece = ffi::isl_basic_set_list_get_basic_set(list.raw, at);
            context.piece(&context.own(piece, ffi::isl_basic_set_free)?, kept as c_int)
        };
        (0..context.count(ffi::isl_basic_set_list_n_basic_set(list.raw))?).map(piece).collect()
    }
}

/// Whether the pieces make up exactly the values that the first `kept` variables take.
pub fn is_projection(
    polyhedron: &Polyhedron,
    kept: usize,
    pieces: &[Polyhedron],
    quota: u32,
) -> Result<bool, Error> {
    let context = Context::new(quota)?;
    let whole = context.projection(polyhedron, kept)?;
    // SAFETY: the sets have one space. The union takes both of its sets, and the test neither.
    unsafe {
        let nothing = ffi::isl_set_empty(ffi::isl_set_get_space(whole.raw));
        let mut union = context.own(nothing, ffi::isl_set_free)?;
        for piece in pieces {
            let piece = context.projection(piece, kept)?;
            let both = ffi::isl_set_union(union.release(), piece.release());
            union = context.own(both, ffi::isl_set_free)?;
        }
        Ok(context.count(ffi::isl_set_is_equal(whole.raw, union.raw))? == 1)
    }
}

struct Context(*mut ffi::Ctx);

type Free<T> = unsafe extern "C" fn(*mut T) -> *mut T;

/// A live isl object, freed before its context.
struct Owned<'c, T> {
    raw: *mut T,
    free: Free<T>,
    context: PhantomData<&'c Context>,
}

impl<T> Owned<'_, T> {
    /// Hands the object to a function that takes it.
    fn release(self) -> *mut T {
        std::mem::ManuallyDrop::new(self).raw
    }
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        // SAFETY: we hold a reference to the object, and `free` is its type's destructor.
        unsafe { (self.free)(self.raw) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every object borrows the context, so none is left.
        unsafe { ffi::isl_ctx_free(self.0) }
    }
}

impl Context {
    fn new(quota: u32) -> Result<Context, Error> {
        // SAFETY: the context is checked before it is used.
        unsafe {
            let raw = ffi::isl_ctx_alloc();
            if raw.is_null() {
                return Err(Error::Failed);
            }
            ffi::isl_options_set_on_error(raw, ffi::ON_ERROR_CONTINUE);
            ffi::isl_ctx_set_max_operations(raw, quota.into());
            Ok(Context(raw))
        }
    }

    /// Stops the call after [`PATIENCE`]. A quota does not, as one operation can take any time.
    fn patiently<T>(&self, call: impl FnOnce() -> T) -> T {
        let (running, finished) = mpsc::channel::<()>();
        let context = AtomicPtr::new(self.0);
        thread::scope(|scope| {
            scope.spawn(move || {
                if finished.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    // SAFETY: the context outlives the scope, and this only sets a flag in it.
                    unsafe { ffi::isl_ctx_abort(context.into_inner()) }
                }
            });
            let result = call();
            drop(running);
            result
        })
    }

    /// No result is believed once isl has recorded an error.
    fn check(&self, succeeded: bool) -> Result<(), Error> {
        // SAFETY: the context is live.
        match unsafe { ffi::isl_ctx_last_error(self.0) } {
            ffi::ERROR_NONE if succeeded => Ok(()),
            ffi::ERROR_QUOTA => Err(Error::Quota),
            _ => Err(Error::Failed),
        }
    }

    fn count(&self, result: c_int) -> Result<c_int, Error> {
        self.check(result >= 0).map(|()| result)
    }

    /// # Safety
    /// `raw` is null or an object of this context that the caller gives up.
    unsafe fn own<T>(&self, raw: *mut T, free: Free<T>) -> Result<Owned<'_, T>, Error> {
        let owned = Owned { raw, free, context: PhantomData };
        self.check(!raw.is_null()).map(|()| owned)
    }

    /// # Safety
    /// As for [`Context::own`].
    #[allow(clippy::useless_conversion, reason = "a `long` has 32 bits on Windows")]
    unsafe fn integer(&self, raw: *mut ffi::Val) -> Result<i64, Error> {
        // SAFETY: the value is owned, and only borrowed by these calls.
        unsafe {
            let value = self.own(raw, ffi::isl_val_free)?;
            self.check(ffi::isl_val_is_int(value.raw) == 1)?;
            if ffi::isl_val_cmp_si(value.raw, c_long::MAX) > 0
                || ffi::isl_val_cmp_si(value.raw, -c_long::MAX) < 0
            {
                return Err(Error::Overflow);
            }
            Ok(ffi::isl_val_get_num_si(value.raw).into())
        }
    }

    fn space(&self, polyhedron: &Polyhedron) -> *mut ffi::Space {
        // SAFETY: the context is live.
        unsafe { ffi::isl_space_set_alloc(self.0, 0, polyhedron.variables as c_uint) }
    }

    fn matrix(&self, rows: &[Vec<i128>], columns: usize) -> Result<Owned<'_, ffi::Mat>, Error> {
        // SAFETY: each call takes the matrix and gives it back, and every entry is set.
        unsafe {
            let matrix = ffi::isl_mat_alloc(self.0, rows.len() as c_uint, columns as c_uint);
            let mut matrix = self.own(matrix, ffi::isl_mat_free)?;
            for (r, row) in (0..).zip(rows) {
                assert_eq!(row.len(), columns, "a row has a constant and a column per variable");
                for (c, &entry) in (0..).zip(row) {
                    matrix.raw = match c_int::try_from(entry) {
                        Ok(small) => ffi::isl_mat_set_element_si(matrix.raw, r, c, small),
                        Err(_) => {
                            let entry = c_long::try_from(entry).map_err(|_| Error::Overflow)?;
                            let entry = ffi::isl_val_int_from_si(self.0, entry);
                            ffi::isl_mat_set_element_val(matrix.raw, r, c, entry)
                        }
                    };
                }
            }
            Ok(matrix)
        }
    }

    fn set(&self, polyhedron: &Polyhedron) -> Result<Owned<'_, ffi::Set>, Error> {
        let equalities = self.matrix(&[], polyhedron.variables + 1)?;
        let inequalities = self.matrix(&polyhedron.rows, polyhedron.variables + 1)?;
        // SAFETY: the space and the matrices are given up, and have the same columns.
        unsafe {
            let set = ffi::isl_basic_set_from_constraint_matrices(
                self.space(polyhedron),
                equalities.release(),
                inequalities.release(),
                ffi::CONSTANT,
                ffi::PARAMETER,
                ffi::VARIABLE,
                ffi::DIVISION,
            );
            self.own(ffi::isl_set_from_basic_set(set), ffi::isl_set_free)
        }
    }

    fn projection(
        &self,
        polyhedron: &Polyhedron,
        kept: usize,
    ) -> Result<Owned<'_, ffi::Set>, Error> {
        let hidden = polyhedron.variables.saturating_sub(kept) as c_uint;
        let set = self.set(polyhedron)?.release();
        // SAFETY: isl checks the positions, and takes the set.
        unsafe {
            let set = ffi::isl_set_project_out(set, ffi::VARIABLE, kept as c_uint, hidden);
            self.own(set, ffi::isl_set_free)
        }
    }

    fn piece(&self, set: &Owned<ffi::BasicSet>, variables: c_int) -> Result<Piece, Error> {
        // SAFETY: the set is live.
        let count = self.count(unsafe { ffi::isl_basic_set_dim(set.raw, ffi::DIVISION) })?;
        let quotients = (0..count).map(|at| self.quotient(set, variables, at, count));
        let mut rows = self.rows(set, ffi::isl_basic_set_inequalities_matrix)?;
        for zero in self.rows(set, ffi::isl_basic_set_equalities_matrix)? {
            rows.extend([zero.iter().map(|entry| -entry).collect(), zero]);
        }
        Ok(Piece { quotients: quotients.collect::<Result<_, _>>()?, rows })
    }

    fn quotient(
        &self,
        set: &Owned<ffi::BasicSet>,
        variables: c_int,
        at: c_int,
        count: c_int,
    ) -> Result<(Row, i64), Error> {
        // SAFETY: isl checks the positions, and each value is given up as soon as it is made.
        unsafe {
            let aff = self.own(ffi::isl_basic_set_get_div(set.raw, at), ffi::isl_aff_free)?;
            self.check(ffi::isl_aff_dim(aff.raw, ffi::DIVISION) == count)?;
            let divisor = || ffi::isl_aff_get_denominator_val(aff.raw);
            let scaled = |fraction| self.integer(ffi::isl_val_mul(fraction, divisor()));
            let entry = |kind, at| scaled(ffi::isl_aff_get_coefficient_val(aff.raw, kind, at));
            let mut row = vec![scaled(ffi::isl_aff_get_constant_val(aff.raw))?];
            for variable in 0..variables {
                row.push(entry(ffi::INPUT, variable)?);
            }
            for other in 0..count {
                match entry(ffi::DIVISION, other)? {
                    coefficient if other < at => row.push(coefficient),
                    coefficient => self.check(coefficient == 0)?,
                }
            }
            Ok((row, self.integer(divisor())?))
        }
    }

    fn rows(&self, set: &Owned<ffi::BasicSet>, get: ffi::Constraints) -> Result<Vec<Row>, Error> {
        // SAFETY: the set and the matrix are live, and each value is given up as it is made.
        unsafe {
            let matrix = get(set.raw, ffi::CONSTANT, ffi::PARAMETER, ffi::VARIABLE, ffi::DIVISION);
            let matrix = self.own(matrix, ffi::isl_mat_free)?;
            let columns = self.count(ffi::isl_mat_cols(matrix.raw))?;
            let entry = |r, c| self.integer(ffi::isl_mat_get_element_val(matrix.raw, r, c));
            let row = |r| (0..columns).map(|c| entry(r, c)).collect();
            (0..self.count(ffi::isl_mat_rows(matrix.raw))?).map(row).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUOTA: u32 = 100_000;

    /// `x = 3*y + 1` and `0 <= x <= greatest`.
    fn thirds(greatest: i128) -> Polyhedron {
        let rows = vec![vec![-1, 1, -3], vec![1, -1, 3], vec![0, 1, 0], vec![greatest, -1, 0]];
        Polyhedron { variables: 2, rows }
    }

    #[test]
    fn points_are_integers() {
        assert_eq!(sample(&thirds(0), QUOTA), Ok(None));
        assert_eq!(sample(&thirds(3), QUOTA), Ok(Some(vec![1, 0])));
        assert_eq!(maximum(&thirds(3 << 40), 0, QUOTA), Ok(Some((3 << 40) - 2)));
    }

    #[test]
    fn a_half_line_has_no_maximum() {
        let half_line = Polyhedron { variables: 1, rows: vec![vec![0, 1]] };
        assert_eq!(maximum(&half_line, 0, QUOTA), Ok(None));
    }

    #[test]
    fn the_quota_stops_a_question() {
        assert_eq!(project(&thirds(100), 1, 10).err(), Some(Error::Quota));
    }
}
