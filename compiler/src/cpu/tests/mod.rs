//! Tests of all the passes together. `UPDATE_EXPECT=1` rewrites the files that they compare with.

mod memory;

use expect_test::expect_file;

use crate::testing::Case;

#[test]
fn the_plans_of_the_workloads_and_the_models_are_as_pinned() {
    let plans = include_str!("../../../tests/snapshots/workloads.txt").split("\n\n").map(|case| {
        let (name, rest) = case.split_once('\n').unwrap();
        let (operands, source) = rest.split_once('\n').unwrap();
        format!("{name}\n{}\n", Case::new(source, operands).report().text)
    });
    expect_file!["../../../tests/snapshots/plans.txt"]
        .assert_eq(&plans.collect::<Vec<_>>().join("\n"));
}
#[test]
fn zz() {
    let Ok(s) = std::env::var("SRC") else { return };
    let case = Case::new(&s, &std::env::var("OPS").unwrap())
        .on(crate::cpu::Target::new(64, std::env::var("TH").map_or(2, |t| t.parse().unwrap())));
    for p in std::env::var("PASS").unwrap().split(',') {
        println!("{}", case.after(p));
    }
}
