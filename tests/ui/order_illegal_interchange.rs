kernel_runtime::kernel! {
    kernel Skew(a: mut [f32; n, n + 1]);
    domain { [i, j]: 1 <= i < n and 0 <= j < n };
    a[i, j] = a[i - 1, j + 1] + 1;
    transforms {
        prioritize_loops(j, i);
    }
}

fn main() {}
