//! Programs that must not compile, each beside the message that it gives.
//!
//! `TRYBUILD=overwrite cargo test --test ui` writes the messages anew. Read them before committing.

#[test]
fn refusals_read_as_recorded() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
