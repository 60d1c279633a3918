//! Times one workload on the processes of `mpirun`, or with only one, on the plain CPU.
//!
//! `cluster.py` runs it beside `cluster_peers.py`, whose sizes and data are the same.

#[path = "../../tests/tests/mpi/counter.rs"]
#[allow(dead_code, reason = "not every count is reported")]
mod counter;

use std::time::Instant;

use indicial::optim::Sgd;
use indicial::{Cluster, Cpu, Device, Parameters, Shape, Tensor, dims, gradient, tensor};
use mpi::traits::Communicator;

dims! { Row; Column; Centre; Hidden; Class; }

const TIMED_RUNS: usize = 7;

/// One run, which gives a number to check.
type Workload = Box<dyn FnMut() -> f32>;

/// Values in `-0.5..0.5` that NumPy can make too. Each process makes only its own.
fn data<A: indicial::Dim, B: indicial::Dim, D: Device>(
    device: &D,
    shape: [usize; 2],
) -> Tensor<(A, B), f32, D>
where
    (A, B): Shape<Sizes = [usize; 2]>,
{
    let mut x = Tensor::zeros_on(device, shape);
    tensor!(x[i, j] = ((i * 7919 + j * 104_729 + i * j % 251) % 1009) as f32 / 1009 - 0.5;);
    x
}

/// So many calls of a block that takes so many steps.
fn heat<D: Device>(device: &D, shape: [usize; 2], calls: usize, steps: usize) -> Workload {
    let mut u = data::<Row, Column, D>(device, shape);
    Box::new(move || {
        for _ in 0..calls {
            tensor! {
                for t in 0..{steps} {
                    u[y in 1..-1, x in 1..-1] +=
                        0.2 * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - 4 * u[y, x]);
                }
            }
        }
        tensor!([] = mean[y, x](square(u[y, x]))).item()
    })
}

/// One of Lloyd's iterations.
fn kmeans<D: Device>(device: &D, [points, features, centres]: [usize; 3]) -> Workload {
    let x = data::<Row, Column, D>(device, [points, features]);
    let mut centre = data::<Centre, Column, D>(device, [centres, features]);
    Box::new(move || {
        let spread = tensor! {
            <k = {centres}, c = {features}>
            let nearest[n] = argmin[k](sum[c](square(x[n, c] - centre[k, c])));
            let mut count[k] = 0 as f32;
            let mut total[k, c] = 0 as f32;
            count[nearest[n]] += 1;
            total[nearest[n], c] += x[n, c];
            centre[k, c] = total[k, c] / max(count[k], 1);
            [] = mean[k, c](square(centre[k, c]))
        };
        spread.item()
    })
}

#[derive(Parameters)]
struct Network<D: Device> {
    first: Tensor<(Column, Hidden), f32, D>,
    second: Tensor<(Hidden, Class), f32, D>,
}

fn training<D: Device>(device: &D, [batch, inputs, hidden, classes]: [usize; 4]) -> Workload {
    let x = data::<Row, Column, D>(device, [batch, inputs]);
    let labels: Vec<_> = (0..batch).map(|n| (n % classes) as u32).collect();
    let mut network =
        Network { first: data(device, [inputs, hidden]), second: data(device, [hidden, classes]) };
    let mut sgd = Sgd::new(0.01);
    Box::new(move || {
        let (loss, slopes) = gradient(&network, |Network { first, second }, tape| {
            let x = x.to_device(tape);
            let h = tensor!([b, h] = relu(x[b, i] * first[i, h] / 8));
            let z = tensor!([b, c] = h[b, h] * second[h, c] / 8);
            tensor!([] = mean[b](logsumexp[c](z[b, c]) - z[b, labels[b]]))
        });
        sgd.step(&mut network, &slopes);
        loss
    })
}

fn workload<D: Device>(name: &str, device: &D) -> Workload {
    match name {
        "heat" => heat(device, [16384, 1000], 1, 96),
        "heat_small" => heat(device, [512, 512], 1, 2000),
        "heat_by_steps" => heat(device, [4096, 4096], 48, 1),
        "kmeans" => kmeans(device, [2_000_000, 16, 64]),
        "training" => training(device, [8192, 784, 1024, 10]),
        _ => panic!("there is no workload `{name}`"),
    }
}

fn kilobytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("it has the field");
    line.trim_matches(|own: char| !own.is_ascii_digit()).parse().expect("it is a number")
}

fn main() -> Result<(), indicial::Error> {
    let name = std::env::args().nth(1).expect("the argument names a workload");
    let universe = mpi::initialize().expect("MPI starts once");
    let (world, at_rest) = (universe.world(), kilobytes("VmRSS"));
    let mut run = match world.size() {
        1 => workload(&name, &Cpu),
        _ => workload(&name, &Cluster::new(&world)?.split::<Row>()),
    };
    let (value, traffic) = counter::counted(&mut run);
    let mut times = [(); TIMED_RUNS].map(|()| {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64() * 1e3
    });
    times.sort_by(f64::total_cmp);
    if world.rank() == 0 {
        let (ms, megabytes) =
            (times[TIMED_RUNS / 2], (kilobytes("VmHWM") - at_rest) as f64 * 1.024e-3);
        println!(
            "{}",
            serde_json::json!({ "ms": ms, "value": value, "bytes": traffic.bytes, "agreements": traffic.agreements, "megabytes": megabytes })
        );
    }
    Ok(())
}
