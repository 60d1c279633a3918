//! Models that are unsupported, damaged or at odds with themselves.

use prost::Message;

use crate::proto::{Model, Node, OperatorSet, Tensor};
use crate::snapshots::{attention, convolution};
use crate::support::{F32, Folder, I64, counting, encoded, graph, input, integers, node};

fn of_x(constants: &[Tensor], nodes: &[Node]) -> Folder {
    Folder::of(graph(&[input("x", F32, &["2", "3"]), input("n", I64, &["2"])], constants, nodes))
}

#[test]
fn one_error_lists_all_that_is_unsupported() {
    let nodes = [
        node("a", "Det", &["x"]),
        node("b", "Pad", &["a", "n"]).text("mode", "mirror"),
        node("c", "Relu", &["b"]).int("slope", 1).int("gain", 1),
        node("d", "Cast", &["c"]).int("to", 8),
        Node { domain: "com.example".into(), ..node("e", "Tanh", &["x"]) },
        node("e2", "Det", &["x"]),
        node("f", "Slice", &["x", "n", "n", "", "n"]),
        node("g", "Softmax", &["x"]).text("axis", "last"),
    ];
    of_x(&[], &nodes).assert_refused(&[
        "7 faults",
        "`Det` in 2 nodes, from node `make a`: the operator is not supported\n",
        "`make b`: attribute `mode` = `mirror`",
        "`make c`: attribute `slope` is not supported; attribute `gain`",
        "`make d`: attribute `to` = `8`",
        "`make e`: operators of the domain `com.example`",
        "`make f`: its steps must be constants",
        "`make g`: attribute `axis` should be of the kind `int`",
    ]);
    Folder::of_bytes(&encoded(attention(), 10)).assert_refused(&["opset is 10"]);
}

#[test]
fn a_truncated_file_is_refused() {
    let bytes = encoded(attention(), 18);
    let graph_end = Model { graph: Some(attention()), opset_import: Vec::new() }.encoded_len();
    for length in 0..bytes.len() {
        Folder::of_bytes(&bytes[..length]).assert_refused(&[if length == graph_end {
            "no opset"
        } else {
            "truncated"
        }]);
    }
}

#[test]
fn a_model_of_another_domain_is_not_called_truncated() {
    let opset_import = vec![OperatorSet { domain: "ai.onnx.ml".into(), version: 3 }];
    let error = Folder::of_bytes(&Model { graph: Some(attention()), opset_import }.encode_to_vec())
        .import()
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("its domains are [`ai.onnx.ml`]") && !error.contains("truncated"),
        "{error}"
    );
}

/// The specification says so; onnxruntime rounds up.
#[test]
fn valid_padding_has_no_window_that_overruns() {
    let pool = node("y", "MaxPool", &["x"])
        .ints("kernel_shape", &[2])
        .ints("strides", &[2])
        .text("auto_pad", "VALID")
        .int("ceil_mode", 1);
    let mut graph = graph(&[input("x", F32, &["1", "1", "5"])], &[], &[pool]);
    graph.output = vec![input("y", F32, &["1", "1", "3"])];
    Folder::of(graph).assert_refused(&["another shape than its [1, 1, 2]"]);
}

#[test]
fn a_broken_graph_is_refused() {
    let cycle =
        [node("after", "Neg", &["b"]), node("a", "Add", &["x", "b"]), node("b", "Neg", &["a"])];
    of_x(&[], &cycle).assert_refused(&["cycle through node `make b`"]);
    of_x(&[], &[node("a", "Neg", &["a"])]).assert_refused(&["cycle"]);
    of_x(&[], &[node("a", "Neg", &["absent"])]).assert_refused(&["`absent`, which nothing gives"]);
    of_x(&[], &[node("x", "Neg", &["n"])]).assert_refused(&["two values are named `x`"]);
    of_x(&[], &[node("a", "Add", &["x"])]).assert_refused(&["input 1 is missing"]);
    of_x(&[], &[node("a", "Neg", &["x", "x"])]).assert_refused(&["too many inputs"]);
    of_x(&[], &[node("a", "Add", &["x", "n"])]).assert_refused(&["`i64`, and should be `f32`"]);
    of_x(&[], &[node("a", "Neg", &["b"]), node("b", "Neg", &["x"])]).import().unwrap();
}

#[test]
fn sizes_must_agree_with_data_and_with_each_other() {
    let sized = |dims: &[i64]| {
        of_x(
            &[Tensor { dims: dims.into(), ..counting("w", &[3]) }],
            &[node("a", "Add", &["x", "w"])],
        )
    };
    sized(&[4]).assert_refused(&["initializer `w`", "needs 16 bytes, but it has 12"]);
    sized(&[1 << 40]).assert_refused(&["but it has 12"]);
    sized(&[1 << 40, 1 << 40]).assert_refused(&["impossible"]);
    sized(&[-3]).assert_refused(&["impossible"]);
    sized(&[3, 1]).assert_refused(&["[2, 3] and [3, 1] do not broadcast"]);

    let with = |values: &[i64], operator| {
        of_x(&[integers("k", &[values.len() as i64], values)], &[node("a", operator, &["x", "k"])])
    };
    with(&[4, -1], "Reshape").assert_refused(&["[2, 3] cannot become [4, 1]"]);
    with(&[1 << 40, 1 << 40], "Tile").assert_refused(&["cannot become"]);
    with(&[1, 2], "Gather").assert_refused(&["index 2 is outside an axis of size 2"]);
    with(&[-3], "Gather").assert_refused(&["index -3 is outside"]);
    with(&[0; 11], "Unsqueeze").assert_refused(&["repeat"]);
    with(&(0..11).collect::<Vec<_>>(), "Unsqueeze").assert_refused(&["13 axes"]);
    of_x(&[], &[node("a", "MatMul", &["x", "x"])])
        .assert_refused(&["[2, 3] and [2, 3] do not agree"]);

    let mut declared = graph(&[input("x", F32, &["2"])], &[], &[node("y", "Neg", &["x"])]);
    declared.output = vec![input("y", F32, &["3"])];
    Folder::of(declared).assert_refused(&["output `y`", "another shape than its [2]"]);
}

#[test]
fn sizes_that_double_at_every_node_end_in_an_error() {
    let name = |n: usize| format!("v{n}");
    let doubling =
        (0..200).map(|n| node(&name(n + 1), "Concat", &[&name(n), &name(n)]).int("axis", 0));
    Folder::of(graph(&[input("v0", F32, &["n"])], &[], &doubling.collect::<Vec<_>>()))
        .assert_refused(&["overflow"]);
}

#[test]
fn a_scatter_whose_position_overflows_is_refused() {
    let inputs = [input("x", F32, &["n"]), input("update", F32, &["1"])];
    let constants = [integers("crop", &[2], &[0, -1]), integers("at", &[1], &[i64::MIN])];
    let nodes = [
        node("shorter", "Pad", &["x", "crop"]),
        node("y", "ScatterElements", &["shorter", "at", "update"]),
    ];
    Folder::of(graph(&inputs, &constants, &nodes)).assert_refused(&["`make y`", "overflow"]);
}

#[test]
fn a_long_chain_imports() {
    let name = |n: usize| format!("v{n}");
    let chain = (0..20_000).map(|n| node(&name(n + 1), "Add", &[&name(n), &name(n - n % 2)]));
    Folder::of(graph(&[input("v0", F32, &["n"])], &[], &chain.collect::<Vec<_>>()))
        .import()
        .unwrap();
}

#[test]
fn damaged_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut refused = 0;
    for graph in [attention(), convolution()].iter().cycle().take(1500) {
        let mut bytes = encoded(graph.clone(), 18);
        let at = random.usize(..bytes.len());
        bytes[at] = if random.bool() { random.u8(..) } else { bytes[at] ^ 1 };
        refused += usize::from(Folder::of_bytes(&bytes).import().is_err());
    }
    assert!((500..1500).contains(&refused), "{refused} were refused");
}

/// Every operator in the manual, on inputs and attributes of no particular sense.
#[test]
fn senseless_nodes_never_panic() {
    let tables =
        include_str!("../../../docs/import.md").lines().filter(|line| line.starts_with('|'));
    let words = tables
        .flat_map(|line| line.split([' ', ',']))
        .filter(|word| word.starts_with(char::is_uppercase));
    let operators: Vec<_> = words.collect();
    let attributes = [
        "axis",
        "group",
        "blocksize",
        "batch_dims",
        "to",
        "axes",
        "perm",
        "pads",
        "strides",
        "kernel_shape",
        "split",
    ];
    let (mut random, mut imported) = (fastrand::Rng::with_seed(0), 0);
    let rounds = std::env::var("INDICIAL_ROUNDS").map_or(6000, |rounds| rounds.parse().unwrap());
    for operator in operators.iter().cycle().take(rounds) {
        let numbers = |random: &mut fastrand::Rng, count: usize| -> Vec<i64> {
            (0..count)
                .map(|_| {
                    random.choice([0, 0, 1, 1, 1, 2, 2, 3, -1, -2, i64::MAX, i64::MIN]).unwrap()
                })
                .collect()
        };
        let inputs = ["a", "b"].map(|name| {
            let dims: Vec<_> = (0..random.usize(..5))
                .map(|_| random.choice(["0", "1", "2", "2", "4", "n", "m"]).unwrap())
                .collect();
            input(name, random.choice([F32, F32, F32, I64, 9]).unwrap(), &dims)
        });
        let constants = ["c", "d"].map(|name| match random.usize(..6) {
            5 => integers(name, &[], &numbers(&mut random, 1)),
            count => integers(name, &[count as i64], &numbers(&mut random, count)),
        });
        let reads: Vec<_> = (0..random.usize(1..4))
            .map(|n| {
                random
                    .choice(if n == 0 {
                        &["a", "a", "c", "s"][..]
                    } else {
                        &["b", "c", "d", "s", ""]
                    })
                    .copied()
                    .unwrap()
            })
            .collect();
        let mut last = node("y", operator, &reads);
        for name in attributes.iter().filter(|_| random.u8(..12) == 0).collect::<Vec<_>>() {
            let count = random.usize(..5);
            last = if attributes[..5].contains(name) {
                last.int(name, numbers(&mut random, 1)[0])
            } else {
                last.ints(name, &numbers(&mut random, count))
            };
        }
        imported += usize::from(
            Folder::of(graph(&inputs, &constants, &[node("s", "Shape", &["a"]), last]))
                .import()
                .is_ok(),
        );
    }
    assert!(imported > rounds / 50, "only {imported} were imported");
}
