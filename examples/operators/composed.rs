//! Operators that are made of calls. A text follows those of the kernels that it calls.

files! {
    "composed":
    "bake_off_steps" "bp1_composed" "bp3_composed" "jacobi_chain" "stencil_chain"
}
