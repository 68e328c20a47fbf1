kernel_runtime::kernel! {
    kernel K(seed: u32) -> (out: f32x4);
    out = philox4x32_f32(u32x4(0), u32x2(seed, 0));
}

fn main() {}
