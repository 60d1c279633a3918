//! The programs of one process among 1,000, as text.

use std::convert::Infallible;

use expect_test::expect;

use super::{Call, Wanted, compile};
use crate::testing::Case;
use crate::{Report, Split};

/// Axes of `rows` elements are split. Gives each local block in place of its kernels.
fn program(source: &str, operands: &str, rows: usize, results: &[Wanted]) -> String {
    let (process, processes) = (7, 1000);
    Case::new(source, operands).bound(|bound| {
        let axes = bound
            .signature
            .operands
            .iter()
            .map(|own| own.shape.iter().position(|&size| size == rows));
        let operands: Vec<_> = axes.map(|axis| Some(Split::even(axis?, rows, processes))).collect();
        let call = Call { process, processes, operands: &operands, results };
        let program = compile(&bound, call, &mut |block| block.to_string()).unwrap();
        let report = program.explain::<Infallible>((process, processes), &[], &mut |segment| {
            let lines = segment.block.lines().filter(|line| !line.starts_with("operand"));
            Ok(Report {
                text: lines.map(|line| format!("\n  {line}")).collect(),
                ..Report::default()
            })
        });
        report.unwrap().text.split_once('\n').unwrap().1.to_owned()
    })
}

#[test]
fn a_mean_is_a_sum_on_each_process_and_one_all_reduce() {
    let text = program(
        "[] = mean[b](square(x[b, i] * w[i] - y[b]))",
        "x: f32 64000 8, w: f32 8, y: f32 64000",
        64000,
        &[Wanted::Whole],
    );
    expect![].assert_eq(&text);
}

#[test]
fn only_the_edges_of_a_stencil_read_its_halos() {
    let text = program("u[y in 1..-1] = u[y - 1] + u[y + 1];", "u: f32 64000", 64000, &[]);
    expect![].assert_eq(&text);
}

#[test]
fn a_write_that_may_fault_waits_for_a_check() {
    let text =
        program("y[b] = table[ids[b]];", "y: f32 64000, table: f32 5, ids: i32 64000", 64000, &[]);
    expect![].assert_eq(&text);
}

#[test]
fn a_long_loop_takes_its_steps_in_rounds() {
    let text =
        program("for t in 0..64 { u[y in 1..] += u[y - 1]; }", "u: f32 1000000", 1_000_000, &[]);
    expect![].assert_eq(&text);
}
