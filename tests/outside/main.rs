//! The program that `.ci/package` builds outside the checkout.

include!("laplacian.rs");

fn main() -> Result<(), kernel_runtime::Error> {
    let (u, g, d) = (data(5 * 64, 7), data(15 * 64, 5), data(64, 11));
    assert_eq!(apply(5, &u, &g, &d)?, expected(5, &u, &g, &d));
    println!("the Laplacian is right on {}", Queue::new()?.device());
    Ok(())
}
