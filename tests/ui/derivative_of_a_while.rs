kernel_runtime::kernel! {
    kernel Root(a: f64) -> (x: f64);
    x = a;
    while abs(x * x - a) > 1e-9 {
        x = (x + a / x) / 2;
    }

    kernel Reverse = vjp(Root, wrt = [a]);
}

fn main() {}
