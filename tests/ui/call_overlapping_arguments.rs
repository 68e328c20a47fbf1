kernel_runtime::kernel! {
    kernel Shift(u: [f32; n]) -> (v: [f32; n]);
    domain { [i]: 1 <= i < n };
    v[i] = u[i - 1];

    kernel K(u: mut [f32; n]);
    u = Shift(u);
}

fn main() {}
