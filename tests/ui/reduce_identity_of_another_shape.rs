kernel_runtime::kernel! {
    fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }
    kernel K(m: [f32; n], a: [f32; n]) -> (x: [f32; n]);
    domain { [i, j]: 0 <= j <= i < n };
    x[i] = reduce(j, (m[j], a[j]), 0, then).1;
}

fn main() {}
