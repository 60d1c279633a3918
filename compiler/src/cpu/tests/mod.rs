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

/// The page has a heading for each pass. Under it are lines of what the pass gives, which for a
/// pass on the graph must include all that it has changed.
#[test]
fn the_manual_follows_a_softmax_through_every_pass() {
    let page = include_str!("../../../../docs/architecture.md");
    let source = "[i, j] = softmax[j](if j < used[i] { x[i, j] } else { -INF })";
    assert!(page.contains(source));
    let mut before = String::new();
    for (pass, printed) in Case::new(source, "x: f32 4096 1024 transposed, used: i64 4096").passes()
    {
        let section =
            page.split("\n#").find(|section| section.starts_with(&format!("## `{pass}`\n")));
        let section =
            section.unwrap_or_else(|| panic!("`{pass}` needs a heading, and gives\n{printed}"));
        let shown: Vec<_> = section
            .split("```text\n")
            .skip(1)
            .flat_map(|text| text.split("```").take(1).flat_map(str::lines))
            .collect();
        let has = |text: &str, line: &str| text.lines().any(|own| own == line);
        let mut changed =
            printed.lines().filter(|line| printed.contains("return (v") && !has(&before, line));
        let is_true = shown.iter().all(|line| has(&printed, line))
            && changed.all(|line| shown.contains(&line));
        assert!(is_true, "the page is out of date: `{pass}` gives\n{printed}");
        before = printed;
    }
}
