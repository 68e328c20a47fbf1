kernel_runtime::kernel! {
    kernel K(a: [i32; n]) -> (s: i32);
    domain { [j]: 0 <= j < end };
    s = sum(j, a[j]);
    let end = a[0];
}

fn main() {}
