//! Runs a test on several processes.

use std::process::Output;

use indicial::{Cluster, Plan, Shape, Tensor, dims};
use mpi::topology::SimpleCommunicator;

use crate::counter::{Traffic, counted};

dims! { pub Row; pub Column; }

const INSIDE: &str = "INDICIAL_UNDER_MPIRUN";

/// Runs the calling test on so many processes, and gives how the job ended. In those it gives `None`.
pub fn launch(processes: usize, test: impl FnOnce(&SimpleCommunicator)) -> Option<Output> {
    if std::env::var_os(INSIDE).is_some() {
        test(&mpi::initialize().unwrap().world());
        return None;
    }
    let mut command = indicial_run_example::mpirun(processes);
    command.env(INSIDE, "1").arg(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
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
        let text = text(&output);
        assert!(
            output.status.success() && text.contains("1 passed"),
            "on {processes} processes:\n{text}"
        );
    }
}

/// The same for a test of a cluster that splits `Row`.
pub fn on_rows(sizes: &[usize], test: impl Fn(&Cluster, usize, usize)) {
    use mpi::traits::Communicator;
    on_processes(sizes, |world| {
        test(
            &Cluster::new(world).unwrap().split::<Row>(),
            world.rank() as usize,
            world.size() as usize,
        )
    });
}

/// Multiples of 1/8, whose sums and products are mostly exact. Every process gets the same.
pub fn random<S: Shape>(shape: S::Sizes) -> Tensor<S> {
    let count = shape.as_ref().iter().product();
    let mut random = fastrand::Rng::with_seed(count as u64);
    Tensor::from_vec(shape, (0..count).map(|_| f32::from(random.i8(-16..=16)) / 8.0).collect())
        .unwrap()
}

#[track_caller]
pub fn assert_near(found: &[f32], wanted: &[f32]) {
    let is_near = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 2e-5 * b.abs().max(1.0);
    assert!(
        found.len() == wanted.len() && found.iter().zip(wanted).all(is_near),
        "{found:?} is not {wanted:?}"
    );
}

/// Requires a call to send what its plan says.
#[track_caller]
pub fn as_planned<R>(plan: &Plan, run: impl FnOnce() -> R) -> (R, Traffic) {
    let (value, traffic) = counted(run);
    let (text, claim) = (plan.to_string(), format!(" sends {} bytes", traffic.bytes));
    assert!(text.lines().nth(1).unwrap().ends_with(&claim), "{traffic:?} from\n{text}");
    assert_eq!(text.contains("gather"), traffic.gathers > 0, "{traffic:?} from\n{text}");
    (value, traffic)
}

/// Runs a block on the CPU and on a cluster, requires the same result, and gives what was sent.
macro_rules! same {
    ($cluster:expr, [$($operand:ident),*], $($block:tt)*) => {{
        let wanted = indicial::tensor!($($block)*);
        $(let $operand = $operand.to_device($cluster);)*
        let plan = indicial::explain!($($block)*);
        let (found, traffic) = $crate::support::as_planned(&plan, || indicial::tensor!($($block)*));
        assert_eq!(found.shape(), wanted.shape());
        $crate::support::assert_near(&found.to_vec(), &wanted.to_vec());
        traffic
    }};
}

pub(crate) use same;
