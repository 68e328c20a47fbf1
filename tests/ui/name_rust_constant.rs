const ORDER: usize = 8;

kernel_runtime::kernel! {
    kernel K() -> (out: [f32; 8]);
    domain { [i]: 0 <= i < ORDER };
    out[i] = 1.0;
}

fn main() {}
