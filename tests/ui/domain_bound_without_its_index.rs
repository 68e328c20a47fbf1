kernel_runtime::kernel! {
    kernel K(rows: [i32; n + 1], values: mut [f32; m]);
    domain { [i, j]: 0 <= i < n and rows[i] <= j < rows[i + 1] };
    values[j] *= 2.0;
}

fn main() {}
