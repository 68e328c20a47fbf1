kernel_runtime::kernel! {
    kernel K(count: i32) -> (out: i32);
    assume count >= 1;
    out = count;
}

fn main() {}
