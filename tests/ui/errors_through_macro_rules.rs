macro_rules! map {
    ($name:ident, $i:ident, $a:ident, $value:expr) => {
        kernel_runtime::kernel! {
            kernel $name($a: [f32; n]) -> (out: [f32; n]);
            domain { [$i]: 0 <= $i < n };
            out[$i] = 2.0 * $value;
        }
    };
}

map!(Difference, i, a, a[i + 1] - a[i]);

fn main() {}
