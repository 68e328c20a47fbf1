//! What is wrong with a call or a derivation is named. `tests/ui` shows where such errors point.

use test_support::refusal;

const KERNELS: &str = "kernel F<T in [f32, f64]>(u: [T; n], k: i32) -> (v: [T; n]);
    domain { [i]: 0 <= i < n }; assume n >= 2; v[i] = k * u[i];
    kernel Clear(a: mut [f64; n], b: [f64; n]); domain { [i]: 0 <= i < n }; a[i] = b[i];
    kernel Ones<N in [2, 3]>(count: usize) -> (v: [i32; count]); domain { [i]: 0 <= i < count }; v[i] = N;";

#[test]
fn a_wrong_call_says_what_is_wrong() {
    let cases = [
        ("out = F(a);", "`F` takes 2 arguments, but has 1 here"),
        ("F(a, 1);", "`F` gives 1 output, but this takes 0"),
        ("out = F(ix, 1);", "this holds `i32`, but `u` of `F` holds `f32`"),
        ("out = F(x, 1);", "the shape of this is [n, n], but `u` of `F` is [n]"),
        ("out = F(b, 1);", "write `assume "),
        ("let t = F(one, 1);", "`F` assumes `n >= 2`, which never holds here"),
        ("out = F(a + 1, 1);", "expected an array"),
        ("out[e] = 2 * F(a, 1);", "cannot be called inside an expression"),
        ("out[e] = x[e, :];", "`:` names a part of an array"),
        ("Clear(a, a);", "`a` is an input, which this call would change"),
        ("Clear(x[e, :], x[:, e]);", "writes elements of `x` that it may also take elsewhere"),
        ("Clear(x[e, :], x[ix[e], :]);", "writes elements of `x`"),
        ("Clear(x[e + 1, :], a);", "goes past the end of axis 0 of `x`"),
        ("let t[e + 1] = 1.0; let v = F(t, 1);", "does not write"),
        ("let t = Ones(n);", "fit several instances of `Ones`"),
        ("let t = Ones::<4>(n);", "`Ones` has no instance `<4>`"),
        ("let t = Ones::<2>(e);", "a size is a sum of constants and multiples of sizes"),
        ("let t[:, :] = F(a, 1);", "this has 2 `:`"),
        ("Missing(a);", "use path::to::Missing"),
    ];
    for (statement, words) in cases {
        let said = refusal(&format!(
            "{KERNELS} kernel K(a: [f64; n], b: [f64; m], one: [f64; 1], ix: [i32; n], x: mut [f64; n, n])
            -> (out: [f64; n]); domain {{ [e]: 0 <= e < n }}; {statement} transforms {{}}"
        ));
        assert!(said.contains(words), "{statement}\n{said}");
    }
}

#[test]
fn a_wrong_derivation_says_what_is_wrong() {
    let cases = [
        ("= vjp(F, wrt = [v]);", "`v` is an output, and not an argument of `F`"),
        ("= vjp(F, wrt = [k]);", "`k` holds `i32`, which has no derivative"),
        ("= jvp(F, wrt = [u, u]);", "`u` is listed twice"),
        ("= jvp(F, wrt = []);", "this lists no argument"),
        ("= batch(Ones, over = [count]);", "is a size, which the whole batch shares"),
        ("= batch(F, wrt = [u]);", "write `batch(F, over = [u])`"),
        ("= grad(F, wrt = [u]);", "derived with `batch`, `jvp` or `vjp`"),
        ("= vjp(Clean, wrt = [u]);", "did you mean `Clear`?"),
        ("= vjp(D, wrt = [u]);", "`D` is defined in terms of itself"),
        ("= vjp(F, wrt = [u]); let t = 1;", "a derived kernel has no body"),
        ("= vjp(G, wrt = [a]); kernel G(a: f64) -> (b: i32); b = a;", "`G` has no float result"),
        (
            "= jvp(G, wrt = [a]); kernel G(a: f64) -> (b: f64, c: f64); c = atomic b += a;",
            "the old value of an atomic update of `b` cannot be differentiated",
        ),
        (
            "= vjp(G, wrt = [a]); kernel G(a: f64) -> (b: f64); b = a; while b > 1 { b = b / 2; }",
            "`vjp` cannot differentiate a `while`",
        ),
        (
            "= vjp(vjp(G, wrt = [a]), wrt = [a]); kernel G(a: f64, steps: usize) -> (b: f64);
                domain { [t]: 0 <= t < steps }; for t { b = sin(a + b); }",
            "keeps checkpoints cannot be differentiated in reverse again",
        ),
    ];
    for (rest, words) in cases {
        let said = refusal(&format!("{KERNELS} kernel D {rest}"));
        assert!(said.contains(words), "{rest}\n{said}");
    }
}
