kernel_runtime::kernel! {
    kernel K(rows: mut [i32; n + 1]) -> (out: [i32; n]);
    domain { [i, j]: 0 <= i < n and rows[i] <= j < rows[i + 1] };
    out[i] = sum(j, j);
}

fn main() {}
