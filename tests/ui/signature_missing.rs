kernel_runtime::kernel! {
    domain { [i]: 0 <= i < 8 };
    out[i] = 1.0;
}

fn main() {}
