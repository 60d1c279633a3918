//! Lets heat spread through an insulated plate, and paints its temperature.
//!
//! ```text
//! cargo run --release --example heat
//! cargo build --release --example heat --features mpi && mpirun -n 4 target/release/examples/heat
//! ```

use std::f32::consts::PI;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressIterator};
use indicial::{Cpu, Device, Tensor, dims, tensor};
use indicial_programs::pictures;

dims! { Y; X; }
type Plate<D> = Tensor<(Y, X), f32, D>;

/// Diffusivity times the time step, over the square of the spacing. Above 1/4 it is unstable.
const RATE: f32 = 0.2;
/// The steps between updates of the progress bar.
const STRIDE: u32 = 100;
/// Hot discs, as x, y and radius on a plate of side 1.
const DISCS: [[f32; 3]; 4] =
    [[0.25, 0.3, 0.16], [0.7, 0.25, 0.08], [0.55, 0.7, 0.12], [0.08, 0.9, 0.07]];
/// From cold to hot.
const COLOURS: [[f32; 3]; 5] =
    [[0.0, 0.0, 0.1], [0.35, 0.05, 0.5], [0.85, 0.2, 0.25], [1.0, 0.65, 0.1], [1.0, 1.0, 0.85]];

/// Solves the heat equation on an insulated square plate, and paints the temperature.
#[derive(Parser)]
#[command(name = "heat")]
struct Arguments {
    /// Points along each side
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(16..=16384))]
    size: u16,

    /// Steps in time
    #[arg(long, default_value_t = 4000)]
    steps: u32,

    /// The PNG to write
    #[arg(long, value_name = "FILE", default_value = "heat.png")]
    out: PathBuf,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    pictures::check_name(&arguments.out)?;
    #[cfg(feature = "mpi")]
    if let Some(job) = indicial_programs::Job::join()? {
        return solve(&arguments, &job.cluster.split::<Y>(), job.is_first);
    }
    solve(&arguments, &Cpu, true)
}

/// Of several processes, only one `reports`.
fn solve<D: Device>(
    &Arguments { size, steps, ref out }: &Arguments,
    device: &D,
    reports: bool,
) -> Result<()> {
    let (side, mut u) = (f32::from(size), Plate::zeros_on(device, [size.into(); 2]));
    tensor! {
        u[y, x] = any[n](
            square(x as f32 / side - DISCS[n, 0]) + square(y as f32 / side - DISCS[n, 1])
                < square(DISCS[n, 2])
        ) as f32;
    }
    let before = [0, 1].map(|k| mode(&u, k));

    let bar = if reports {
        ProgressBar::new(steps.div_ceil(STRIDE).into())
    } else {
        ProgressBar::hidden()
    };
    for done in (0..steps).step_by(STRIDE as usize).progress_with(bar) {
        tensor! {
            for t in 0..{STRIDE.min(steps - done)} {
                // A border that repeats its neighbour lets no heat out.
                u[0, x] = u[1, x];
                u[-1, x] = u[-2, x];
                u[y, 0] = u[y, 1];
                u[y, -1] = u[y, -2];
                u[y in 1..-1, x in 1..-1] +=
                    RATE * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - 4 * u[y, x]);
            }
        }
    }

    // Each cosine decays at a rate of its own. The first, which is the mean, does not.
    for (k, name) in [(0, "mean temperature"), (1, "longest wave")] {
        let loss = 4.0 * RATE * f32::sin(PI * k as f32 / (2.0 * (side - 2.0))).powi(2);
        let exact = before[k] * f32::exp(steps as f32 * (-loss).ln_1p());
        let found = mode(&u, k);
        if reports {
            println!("{name}: {found:.6}, and {exact:.6} in closed form");
        }
        ensure!((found - exact).abs() < 1e-4, "the {name} is not that of the closed form");
    }

    let picture = tensor! {
        let level[y, x] = 4 * u[y, x] / max[i, j](u[i, j]);
        [y, x, c] = sum[n](relu(1 - abs(level[y, x] - n as f32)) * COLOURS[n, c])
    };
    let picture = picture.to_cpu().into_ndarray();
    if reports {
        pictures::write(out, &picture)?;
        println!("wrote {}", out.display());
    }
    Ok(())
}

/// The amplitude of the cosine that has `k` half waves across the plate, inside its border.
fn mode<D: Device>(u: &Plate<D>, k: usize) -> f32 {
    let amplitude = tensor! {
        [] = mean[y in 1..-1, x in 1..-1](
            u[y, x] * cos(PI * {k as f32} * (x as f32 - 0.5) / (len(x) - 2) as f32)
        )
    };
    amplitude.item()
}
