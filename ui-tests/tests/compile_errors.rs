//! Pins each compile error's text and position. Each function in a case holds one mistake, and
//! must give one error. After changing a message, run with `TRYBUILD=overwrite` and read the diff.

#[test]
fn expansion_and_cargo_check() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("expand/*.rs");
    cases.compile_fail("check/*.rs");
}

/// A case that passes makes trybuild use `cargo build`, so the test above must have none.
#[test]
fn cargo_build() {
    let cases = trybuild::TestCases::new();
    cases.pass("build/pass/*.rs");
    cases.compile_fail("build/*.rs");
}
