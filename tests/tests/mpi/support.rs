//! Runs a test on several processes.

use std::process::{Command, Output};

use mpi::topology::SimpleCommunicator;

const INSIDE: &str = "INDICIAL_UNDER_MPIRUN";

/// Runs the calling test on so many processes, and gives how the job ended. In those it gives `None`.
pub fn launch(processes: usize, test: impl FnOnce(&SimpleCommunicator)) -> Option<Output> {
    if std::env::var_os(INSIDE).is_some() {
        test(&mpi::initialize().unwrap().world());
        return None;
    }
    let seconds = std::env::var("INDICIAL_MPI_SECONDS").unwrap_or("240".to_owned());
    let mut command = Command::new("timeout");
    command.args(["--kill-after=10", &seconds, "mpirun", "-n", &processes.to_string()]);
    command.arg(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    command.envs([
        (INSIDE, "1"),
        ("RAYON_NUM_THREADS", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ]);
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    // Tests run side by side, so a process that waits must let the others run.
    command.envs([
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ]);
    let output = command.output().unwrap();
    let is_late = matches!(output.status.code(), Some(124 | 137));
    assert!(!is_late, "{processes} processes hung:\n{}", text(&output));
    Some(output)
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Requires the calling test to pass on every process, in a job of each size.
pub fn on_processes(sizes: &[usize], test: impl Fn(&SimpleCommunicator)) {
    for &processes in sizes {
        let Some(output) = launch(processes, &test) else { return };
        let (text, passes) = (text(&output), text(&output).matches("1 passed").count());
        assert!(
            output.status.success() && passes == processes,
            "on {processes} processes:\n{text}"
        );
    }
}
