kernel_runtime::kernel! {
    kernel K(a: mut [f32; n + 1]);
    domain { [i]: 0 <= i < n };
    for i { a[i + 1] += a[i]; }

    transforms {
        map_domain([i], [back: n - i]);
    }
}

fn main() {}
