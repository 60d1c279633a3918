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
    expect![[r#"
        process 7 of 1000 sends 4 bytes
          let "the result".3[] = sum[b](square(sum[i](x.0[b, i] * w.1[i]) - y.2[b]))
          return ("the result".3)
        all-reduce (sum) of the result: sends 4 bytes
          let "the result".1[] = "the result".0[] / 64000.0
          return ("the result".1)"#]]
    .assert_eq(&text);
}

#[test]
fn only_the_edges_of_a_stencil_read_its_halos() {
    let text = program("u[y in 1..-1] = u[y - 1] + u[y + 1];", "u: f32 64000", 64000, &[]);
    expect![[r#"
        process 7 of 1000 sends 8 bytes
        halo exchange of `u`: sends 8 bytes
          let u.2[row] = cat[row](u.0[row + 1])
          let u.3[row] = cat[row](u.0[row + 62])
          let u.5 = for [y] u.0[y + 1] = u.0[y] + u.0[y + 2]
          let u.6 = for [y] u.5[y] = u.1[y] + u.2[y]
          let u.7 = for [y] u.6[y + 63] = u.3[y] + u.4[y]
          return ()"#]]
    .assert_eq(&text);
}

#[test]
fn a_write_that_may_fault_waits_for_a_check() {
    let text =
        program("y[b] = table[ids[b]];", "y: f32 64000, table: f32 5, ids: i32 64000", 64000, &[]);
    expect![[r#"
        process 7 of 1000 sends 0 bytes
          let y.2[b] = table.0[ids.1[b]]
          return ()
          let y.3 = for [b] y.0[b] = table.1[ids.2[b]]
          return ()"#]]
    .assert_eq(&text);
}

#[test]
fn a_long_loop_takes_its_steps_in_rounds() {
    let text =
        program("for t in 0..64 { u[y in 1..] += u[y - 1]; }", "u: f32 1000000", 1_000_000, &[]);
    expect![[r#"
        process 7 of 1000 sends 256 bytes
        for `round`, 2 steps:
          halo exchange of `u`: sends 128 bytes
            let u.2[row] = cat[row](u.1[row], u.0[row])
            for t {
                let u.3 = u.0 at this step
                let u.4 = for [y] u.3[y + 1] += u.3[y]
            }
            let u.5 = u.4 after the loop
            for t {
                let u.6 = u.2 at this step
                let u.7 = for [y] u.6[y + 1] += u.6[y]
            }
            let u.8 = u.7 after the loop
            let u.9 = for [row] u.5[row] = u.8[row + 32]
            return ()"#]]
    .assert_eq(&text);
}
