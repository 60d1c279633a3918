//! Runs the examples that `cargo test` has built. Cargo tells a test where binaries are, but not
//! where examples are.

use std::env;
use std::io::Write;
use std::process::{Command, Output, Stdio};

fn run(name: &str, arguments: &[&str], input: &str) -> Output {
    let test = env::current_exe().expect("a test has a path");
    let profile = test.ancestors().nth(2).expect("a test is in the folder `deps`");
    let mut command = Command::new(profile.join("examples").join(name));
    let child = command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let child =
        child.unwrap_or_else(|error| panic!("{error}: run `cargo build --example {name}` first"));
    child
        .stdin
        .as_ref()
        .expect("it is piped")
        .write_all(input.as_bytes())
        .expect("the example reads its input");
    child.wait_with_output().expect("the example was started")
}

/// What the example prints. Panics unless it succeeds.
pub fn output(name: &str, arguments: &[&str]) -> String {
    output_given(name, arguments, "")
}

/// Likewise, with a short standard input.
pub fn output_given(name: &str, arguments: &[&str], input: &str) -> String {
    let Output { status, stdout, stderr } = run(name, arguments, input);
    let [stdout, stderr] = [&stdout, &stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(status.success(), "{name} {arguments:?}: {status}\n{stdout}{stderr}");
    stdout.into_owned()
}

/// The example's error. Panics unless it fails, and does so without a panic of its own.
pub fn error(name: &str, arguments: &[&str]) -> String {
    let Output { status, stderr, .. } = run(name, arguments, "");
    let stderr = String::from_utf8_lossy(&stderr).into_owned();
    assert!(matches!(status.code(), Some(1 | 2)), "{name} {arguments:?}: {status}\n{stderr}");
    stderr
}
