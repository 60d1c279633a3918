//! Faults that are seeded into sound programs, each of which the verifier must reject.

use super::Violation::{self, *};
use crate::cpu::program::{Access, Body, Gemm, Nest, Place, Program, Step, Work};
use crate::graph::{Affine, Scalar};
use crate::testing::Case;

const SOFTMAX: [&str; 2] = ["[i, j] = softmax[j](x[i, j])", "x: f32 256 512"];
const GEMM: [&str; 2] = ["[i, j] = a[i, k] * b[k, j]", "a: f32 256 256, b: f32 256 256"];
const GATHER: [&str; 2] = ["[n] = x[ids[n]]", "x: f32 64, ids: i64 256"];
const LOOKUP: [&str; 2] = ["[n, d] = x[ids[n], d]", "x: f32 64 512, ids: i64 256"];
const STAGED: [&str; 2] = ["[i] = exp(x[3 * i])", "x: bf16 12288"];
const TEMPORARIES: [&str; 2] = [
    "let a[j] = sum[i](x[i, j]); let b[j] = max[i](x[i, j]); [i, j] = x[i, j] * a[wrap(i + j)] * b[wrap(i - j)]",
    "x: f32 512 512",
];
const SLICED: [&str; 2] = [
    "let loss = sum[i, e](square(softmax[j](q[i, d] * k[j, d]) * k[j, e])); grad(loss, k)",
    "q: f32 8192 64, k: f32 8192 64",
];

const HALO: [&str; 2] = [
    "let y[i, j] = exp(x[i, j] + x[i + 1, j]); [i, j] = y[i, j] * y[i + 2, j]",
    "x: f32 2051 1024",
];
const TAPS: [&str; 2] = ["[i] = x[i] * x[i + 1]", "x: u8 4097"];
const PICKS: [&str; 2] = ["[n, i] = m[n, i, j] * v[n, j]", "m: f32 4096 3 3, v: f32 4096 3"];

fn last_step(program: &mut Program) -> &mut Step {
    program.kernels.last_mut().unwrap().steps.last_mut().unwrap()
}

fn last_nest(program: &mut Program) -> &mut Nest {
    let Work::Nests(nests) = &mut last_step(program).work else { panic!("it has no nests") };
    &mut nests[0]
}

fn gemm(program: &mut Program) -> &mut Gemm {
    let Work::Gemm(gemm) = &mut last_step(program).work else { panic!("it is no GEMM") };
    gemm
}

/// The buffers in a place, as it prints.
fn placed(program: &Program, place: &str) -> Vec<usize> {
    (0..program.buffers.len())
        .filter(|&n| program.buffers[n].place.to_string().starts_with(place))
        .collect()
}

/// Changes a position of the last nest's first input, and its address to match.
fn misplace(program: &mut Program, axis: usize, position: Affine) {
    let Access { buffer, mut positions, strides, .. } = last_nest(program).accesses[1].clone();
    positions[axis] = Some(position);
    let buffer = buffer.map(|buffer| (buffer, &program.buffers[buffer]));
    let (access, nest) = (Access::new(buffer, positions, strides.len(), &[]), last_nest(program));
    nest.steps[1] = [nest.rows.stride(&access.strides), nest.lanes.stride(&access.strides), 0];
    nest.accesses[1] = access;
}

#[test]
fn each_seeded_fault_is_rejected_as_its_own_class() {
    type Seed = fn(&mut Program);
    let faults: &[(Violation, [&str; 2], Seed)] = &[
        (Malformed, SOFTMAX, |program| last_nest(program).accesses[0].offset += 4),
        (Malformed, SOFTMAX, |program| last_nest(program).steps[0][0] += 4),
        (Malformed, SOFTMAX, |program| last_nest(program).outer.push(0)),
        (Malformed, SOFTMAX, |program| program.microkernels[0].instructions[0].arguments.push(0)),
        (Malformed, GEMM, |program| {
            gemm(program).blocking.loops[0].iter_mut().for_each(|own| own.1 *= 2)
        }),
        (Malformed, STAGED, |program| last_nest(program).staged.clear()),
        (Malformed, STAGED, |program| program.buffers.iter_mut().for_each(|own| own.shape[0] += 1)),
        (Malformed, TAPS, |program| program.microkernels[0].neighbours[0].bytes += 1),
        (Malformed, TAPS, |program| program.microkernels[0].narrowed = None),
        (Malformed, PICKS, |program| last_nest(program).bundle.as_mut().unwrap().0 -= 1),
        (OutOfRange, HALO, |program| {
            let first = &mut program.kernels[0].steps[0];
            (first.halos[0], first.ranges[0].end) = (1, first.ranges[0].end - 1);
        }),
        (Race, TAPS, |program| (program.kernels[0].owners, program.kernels[0].tasks) = (2, 2)),
        (OutOfRange, SOFTMAX, |program| misplace(program, 1, Affine::new([(1, 1)], 1))),
        (OutOfRange, SOFTMAX, |program| misplace(program, 0, Affine::constant(0))),
        (OutOfRange, SOFTMAX, |program| program.kernels[0].axes[0].size += 1),
        (OutOfRange, SOFTMAX, |program| program.kernels[0].tile_bytes -= 64),
        (OutOfRange, GATHER, |program| last_nest(program).constants[0] = Scalar::integer(64)),
        (OutOfRange, LOOKUP, |program| last_nest(program).lookups[0].length += 1),
        (OutOfRange, STAGED, |program| last_nest(program).block.1 *= 2),
        (OutOfRange, GEMM, |program| {
            gemm(program).matrices[1].packing.as_mut().unwrap().block_bytes /= 2
        }),
        (OutOfRange, SLICED, |program| program.slicings[0].buffers.truncate(0)),
        (Unwritten, SOFTMAX, |program| program.kernels[0].steps.swap(0, 1)),
        (Unwritten, SOFTMAX, |program| program.kernels[0].steps[0].clear.clear()),
        (Unwritten, SOFTMAX, |program| program.kernels[0].tasks -= 1),
        (Unwritten, STAGED, |program| last_nest(program).domain[0].end -= 1),
        (Unwritten, GATHER, |program| program.kernels.truncate(1)),
        (Race, GEMM, |program| last_step(program).tiled[0] = 2),
        (Race, ["x[i, j] = 2 * x[i, j];", "x: f32 512 500 transposed"], |program| {
            last_nest(program).lanes.0.truncate(1);
            last_nest(program).outer.push(1);
            misplace(program, 1, Affine::constant(0));
        }),
        (Race, SLICED, |program| {
            program
                .kernels
                .iter_mut()
                .flat_map(|kernel| &mut kernel.steps)
                .for_each(|step| step.carried = None);
        }),
        (Overlap, SOFTMAX, |program| {
            let second = placed(program, "tile")[1];
            program.buffers[second].place = Place::Tile { offset: 0, axes: smallvec::smallvec![0] };
        }),
        (Overlap, TEMPORARIES, |program| {
            placed(program, "temporary")
                .into_iter()
                .for_each(|n| program.buffers[n].place = Place::Shared(0));
        }),
        (OverBudget, SOFTMAX, |program| program.kernels[0].tile_bytes += 20_000_000),
    ];
    for (number, (violation, [source, operands], seed)) in faults.iter().enumerate() {
        let case = Case::new(source, operands);
        let mut program = case.compile();
        seed(&mut program);
        let fault = case.bound(|bound| program.verify(&bound.signature)).err();
        assert_eq!(
            fault.as_ref().map(|fault| fault.violation),
            Some(*violation),
            "fault {number}: {fault:?}\n{program}"
        );
    }
}

#[test]
fn a_program_that_is_bound_to_another_call_is_rejected_for_this_one() {
    let case = |length: usize| Case::new("[i] = 2 * x[i]", &format!("x: f32 {length}"));
    let mut program = case(100).compile();
    assert!(matches!(last_nest(&mut program).body, Body::Microkernel(_)));
    case(110).bound(|bound| {
        assert_eq!(program.verify(&bound.signature).unwrap_err().violation, Malformed);
        program.bind(&bound.with_parameters());
    });
    case(110).bound(|bound| program.verify(&bound.signature).unwrap());
}
