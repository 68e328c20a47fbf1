kernel_runtime::kernel! {
    kernel K(a: [f32; n, m]) -> (count: i32);
    domain { [i]: 0 <= i < n * m };
    count += i;
}

fn main() {}
