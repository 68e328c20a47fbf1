kernel_runtime::kernel! {
    kernel Scan(a: mut [f32; 64]);
    domain { [i]: 1 <= i < 64 };
    a[i] += a[i - 1];
    transforms {
        tag_inames(i: l.0);
    }
}

fn main() {}
