kernel_runtime::kernel! {
    kernel Scan(a: mut [f32; n]);
    domain { [i]: 1 <= i < n };
    a[i] += a[i - 1];
    transforms {
        tag_inames(i: g.0);
    }
}

fn main() {}
