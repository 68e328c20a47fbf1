kernel_runtime::kernel! {
    kernel K(z: [c64; n]) -> (out: [f64; n]);
    domain { [i]: 0 <= i < n };
    out[i] = z[i] * conj(z[i]);
}

fn main() {}
