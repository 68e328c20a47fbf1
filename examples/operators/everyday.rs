//! Everyday operators from many fields, as plain mathematics with no schedule.

files! {
    "everyday":
    "gemm_f32" "gemm_f64" "gemm_f16" "batched_gemm" "gram" "ccsd" "mttkrp"
    "jacobi2d" "wave25" "harris" "blur15" "periodic" "conv" "nbody"
    "neighbours" "histogram" "assemble" "spmv27" "spmv_skewed" "softmax" "short_rows"
    "cumsum" "permute" "laplacian16" "mass_gathered" "dg_tets" "thomas" "cholesky"
    "bp1_3" "bp1_5" "bp1_8" "bp3_3" "bp3_5" "bp3_8"
}
