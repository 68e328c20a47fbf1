kernel_runtime::kernel! {
    kernel K(x: mut [f32; n]);
    domain { [i, k]: 0 <= i < n and 0 <= k < 50 };
    for k {
        x[i] *= 0.5;
        if x[i] < 1 { break; }
    }
}

fn main() {}
