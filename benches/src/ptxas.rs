//! Compiles the workloads' kernels for three generations of card, and checks what they would take of one.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use indicial::__private::testing::shader::THREADS;
use indicial::__private::testing::{Watch, cuda_limits, offline, ptx};
use indicial::Gpu;
use rayon::prelude::*;

/// Of a multiprocessor, on each of these cards.
const REGISTERS: usize = 1 << 16;

/// Each with its compute capability.
pub static CARDS: LazyLock<[(i32, Gpu, &Watch); 3]> = LazyLock::new(|| {
    [75, 80, 90].map(|capability| {
        let (gpu, watch) = offline(cuda_limits(capability));
        (capability, gpu, watch)
    })
});

/// The registers of each thread, and the bytes that it spills.
fn assembled(ptx: &str, capability: i32) -> Result<[usize; 2], Box<dyn std::error::Error>> {
    let program =
        Path::new(&std::env::var_os("CUDA_PATH").ok_or("set `CUDA_PATH`")?).join("bin/ptxas");
    let mut command = Command::new(&program);
    command
        .args(["-v", &format!("-arch=sm_{capability}"), "-o", "/dev/null", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| format!("{}: {error}", program.display()))?;
    child.stdin.take().ok_or("it has no input")?.write_all(ptx.as_bytes())?;
    let log = String::from_utf8(child.wait_with_output()?.stderr)?;
    let before =
        |words: &str| log.split_once(words)?.0.split_whitespace().next_back()?.parse().ok();
    Ok(before(" registers").zip(before(" bytes spill stores")).ok_or(&log[..])?.into())
}

/// Prints the most that each form of kernel takes. It fails if one spills, or leaves no room for a second cube.
pub fn report() -> Result<(), String> {
    let mut faults = Vec::new();
    println!(
        "| Card | Kernel | Count | Registers | Shared bytes | Spilled bytes |\n|---|---|---:|---:|---:|---:|"
    );
    for &(capability, _, watch) in &*CARDS {
        let shaders = watch.record().shaders.clone();
        let measured = shaders.par_iter().map(|shader| {
            assembled(&ptx(shader, capability)?, capability).map_err(|error| error.to_string())
        });
        let mut forms = BTreeMap::new();
        for (shader, [registers, spilled]) in
            shaders.iter().zip(measured.collect::<Result<Vec<_>, _>>()?)
        {
            let (count, most): &mut (usize, [usize; 3]) = forms.entry(shader.name).or_default();
            let own = [registers, shader.shared_bytes(), spilled];
            (*count, *most) = (*count + 1, std::array::from_fn(|n| most[n].max(own[n])));
        }
        for (name, (count, [registers, shared, spilled])) in forms {
            println!("| sm_{capability} | {name} | {count} | {registers} | {shared} | {spilled} |");
            if spilled > 0
                || 2 * THREADS * registers > REGISTERS
                || shared > cuda_limits(capability).resident_bytes
            {
                faults.push(format!("`{name}` on sm_{capability}"));
            }
        }
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(format!("these take too much: {}", faults.join(", ")))
    }
}
