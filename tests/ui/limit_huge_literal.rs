kernel_runtime::kernel! {
    kernel K() -> (out: f64);
    out = 100000000000000000000;
}

fn main() {}
