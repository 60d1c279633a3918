//! Runs the examples that `cargo test` has built. Cargo tells a test where binaries are, but not
//! where examples are.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

fn path(name: &str) -> PathBuf {
    let test = env::current_exe().expect("a test has a path");
    let profile = test.ancestors().nth(2).expect("a test is in the folder `deps`");
    profile.join("examples").join(name)
}

fn run(name: &str, arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new(path(name));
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
    printed(name, arguments, run(name, arguments, input))
}

/// What so many processes of the example print, under [`mpirun`].
pub fn output_of_job(processes: usize, name: &str, arguments: &[&str]) -> String {
    let output = mpirun(processes).arg(path(name)).args(arguments).output();
    printed(name, arguments, output.expect("`timeout` is installed"))
}

/// The start of a command for a job of so many processes, of one thread each. It ends with the
/// status 124 if it takes longer than `INDICIAL_MPI_SECONDS`, or five minutes.
pub fn mpirun(processes: usize) -> Command {
    let seconds = env::var("INDICIAL_MPI_SECONDS").unwrap_or("300".to_owned());
    let mut command = Command::new("timeout");
    command.args(["--kill-after=10", &seconds, "mpirun", "-n", &processes.to_string()]);
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    // There may be more processes than cores, so one that waits must let the others run.
    command
        .envs([("OMPI_MCA_rmaps_base_oversubscribe", "1"), ("OMPI_MCA_mpi_yield_when_idle", "1")]);
    command.envs([("OMPI_MCA_hwloc_base_binding_policy", "none"), ("RAYON_NUM_THREADS", "1")]);
    command
}

fn printed(name: &str, arguments: &[&str], Output { status, stdout, stderr }: Output) -> String {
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
