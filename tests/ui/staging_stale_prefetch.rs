kernel_runtime::kernel! {
    kernel Count(a: mut [i32; 12]);
    domain { [i]: 1 <= i < 12 };
    a[i] = a[i - 1] + 1;
    transforms {
        add_prefetch(a, [i]);
    }
}

fn main() {}
