kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (first: i64);
    domain { [k]: 0 <= k < n };
    for k { if a[k] < 0 { first = k; break; } }
    transforms { split_iname(k, 4); }
}

fn main() {}
