kernel_runtime::kernel! {
    kernel K(v: f32x2) -> (out: f32);
    out = v.s2;
}

fn main() {}
