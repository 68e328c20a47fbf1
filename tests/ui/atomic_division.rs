kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: f32);
    domain { [i]: 0 <= i < n };
    atomic out /= a[i];
}

fn main() {}
