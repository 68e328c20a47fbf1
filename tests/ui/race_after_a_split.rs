kernel_runtime::kernel! {
    kernel Scan(a: mut [f32; n]);
    domain { [i]: 1 <= i < n };
    a[i] += a[i - 1];
    transforms {
        split_iname(i, 128, outer_tag = g.0, inner_tag = l.0);
    }
}

fn main() {}
