//! The isl functions that we call. Each returns null or a negative number on an error, and
//! accepts null for any object but the context.

use std::ffi::{c_int, c_long, c_uint, c_ulong};

macro_rules! opaque {
    ($($name:ident)*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque!(Ctx Space LocalSpace Mat Val Aff Point BasicSet BasicSetList Set);

pub const CONSTANT: c_int = 0;
pub const PARAMETER: c_int = 1;
/// The variables as an affine expression sees them.
pub const INPUT: c_int = 2;
/// The variables as a set sees them.
pub const VARIABLE: c_int = 3;
pub const DIVISION: c_int = 4;

pub const ON_ERROR_CONTINUE: c_int = 1;
pub const ERROR_NONE: c_int = 0;
pub const ERROR_QUOTA: c_int = 6;

pub type Constraints = unsafe extern "C" fn(*mut BasicSet, c_int, c_int, c_int, c_int) -> *mut Mat;

unsafe extern "C" {
    pub fn isl_ctx_alloc() -> *mut Ctx;
    pub fn isl_ctx_free(ctx: *mut Ctx);
    pub fn isl_ctx_abort(ctx: *mut Ctx);
    pub fn isl_ctx_last_error(ctx: *mut Ctx) -> c_int;
    pub fn isl_ctx_set_max_operations(ctx: *mut Ctx, count: c_ulong);
    pub fn isl_options_set_on_error(ctx: *mut Ctx, action: c_int) -> c_int;

    pub fn isl_space_set_alloc(ctx: *mut Ctx, parameters: c_uint, variables: c_uint) -> *mut Space;
    pub fn isl_local_space_from_space(space: *mut Space) -> *mut LocalSpace;

    pub fn isl_val_int_from_si(ctx: *mut Ctx, value: c_long) -> *mut Val;
    pub fn isl_val_cmp_si(val: *mut Val, other: c_long) -> c_int;
    pub fn isl_val_get_num_si(val: *mut Val) -> c_long;
    pub fn isl_val_is_int(val: *mut Val) -> c_int;
    pub fn isl_val_is_infty(val: *mut Val) -> c_int;
    pub fn isl_val_mul(left: *mut Val, right: *mut Val) -> *mut Val;
    pub fn isl_val_free(val: *mut Val) -> *mut Val;

    pub fn isl_mat_alloc(ctx: *mut Ctx, rows: c_uint, columns: c_uint) -> *mut Mat;
    pub fn isl_mat_rows(mat: *mut Mat) -> c_int;
    pub fn isl_mat_cols(mat: *mut Mat) -> c_int;
    pub fn isl_mat_get_element_val(mat: *mut Mat, row: c_int, column: c_int) -> *mut Val;
    pub fn isl_mat_set_element_si(mat: *mut Mat, row: c_int, column: c_int, to: c_int) -> *mut Mat;
    pub fn isl_mat_set_element_val(
        mat: *mut Mat,
        row: c_int,
        column: c_int,
        to: *mut Val,
    ) -> *mut Mat;
    pub fn isl_mat_free(mat: *mut Mat) -> *mut Mat;

    pub fn isl_aff_var_on_domain(space: *mut LocalSpace, kind: c_int, at: c_uint) -> *mut Aff;
    pub fn isl_aff_dim(aff: *mut Aff, kind: c_int) -> c_int;
    pub fn isl_aff_get_constant_val(aff: *mut Aff) -> *mut Val;
    pub fn isl_aff_get_coefficient_val(aff: *mut Aff, kind: c_int, at: c_int) -> *mut Val;
    pub fn isl_aff_get_denominator_val(aff: *mut Aff) -> *mut Val;
    pub fn isl_aff_free(aff: *mut Aff) -> *mut Aff;

    pub fn isl_point_is_void(point: *mut Point) -> c_int;
    pub fn isl_point_get_coordinate_val(point: *mut Point, kind: c_int, at: c_int) -> *mut Val;
    pub fn isl_point_free(point: *mut Point) -> *mut Point;

    pub fn isl_basic_set_from_constraint_matrices(
        space: *mut Space,
        equalities: *mut Mat,
        inequalities: *mut Mat,
        first: c_int,
        second: c_int,
        third: c_int,
        fourth: c_int,
    ) -> *mut BasicSet;
    pub fn isl_basic_set_equalities_matrix(
        set: *mut BasicSet,
        first: c_int,
        second: c_int,
        third: c_int,
        fourth: c_int,
    ) -> *mut Mat;
    pub fn isl_basic_set_inequalities_matrix(
        set: *mut BasicSet,
        first: c_int,
        second: c_int,
        third: c_int,
        fourth: c_int,
    ) -> *mut Mat;
    pub fn isl_basic_set_dim(set: *mut BasicSet, kind: c_int) -> c_int;
    pub fn isl_basic_set_get_div(set: *mut BasicSet, at: c_int) -> *mut Aff;
    pub fn isl_basic_set_free(set: *mut BasicSet) -> *mut BasicSet;

    pub fn isl_basic_set_list_n_basic_set(list: *mut BasicSetList) -> c_int;
    pub fn isl_basic_set_list_get_basic_set(list: *mut BasicSetList, at: c_int) -> *mut BasicSet;
    pub fn isl_basic_set_list_free(list: *mut BasicSetList) -> *mut BasicSetList;

    pub fn isl_set_from_basic_set(set: *mut BasicSet) -> *mut Set;
    pub fn isl_set_sample_point(set: *mut Set) -> *mut Point;
    pub fn isl_set_max_val(set: *mut Set, objective: *mut Aff) -> *mut Val;
    pub fn isl_set_project_out(set: *mut Set, kind: c_int, first: c_uint, n: c_uint) -> *mut Set;
    pub fn isl_set_compute_divs(set: *mut Set) -> *mut Set;
    pub fn isl_set_get_basic_set_list(set: *mut Set) -> *mut BasicSetList;
    pub fn isl_set_get_space(set: *mut Set) -> *mut Space;
    pub fn isl_set_empty(space: *mut Space) -> *mut Set;
    pub fn isl_set_union(left: *mut Set, right: *mut Set) -> *mut Set;
    pub fn isl_set_is_equal(left: *mut Set, right: *mut Set) -> c_int;
    pub fn isl_set_free(set: *mut Set) -> *mut Set;
}
