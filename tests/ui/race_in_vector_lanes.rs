kernel_runtime::kernel! {
    kernel Scan(a: mut [f32; n]);
    domain { [i]: 1 <= i < n };
    a[i] += a[i - 1];
    transforms {
        split_iname(i, 4, inner_tag = vec);
    }
}

fn main() {}
