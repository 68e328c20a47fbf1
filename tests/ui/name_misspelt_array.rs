kernel_runtime::kernel! {
    kernel K(weights: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = wieghts[i];
}

fn main() {}
