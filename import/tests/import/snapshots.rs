//! Pins the source for small graphs, and runs it. `SNAPSHOTS=overwrite` accepts a change.

use std::path::{Path, PathBuf};

use indicial::{Tensor, tensor};

use crate::proto::{Graph, ValueInfo};
use crate::support::{F32, Folder, I64, counting, graph, input, integers, node, number};

macro_rules! modules {
    ($($name:ident),*) => {$(
        mod $name {
            include!(concat!("../snapshots/", stringify!($name), ".rs"));
        }
    )*};
}

modules!(
    gather_by_tensor,
    gather_by_scalar,
    gather_from_shape,
    attention,
    convolution,
    hostile_names,
    layer,
    selection,
    random
);

/// The folder of the import, and the weights in it.
fn pinned(name: &str, graph: Graph) -> (Folder, PathBuf) {
    let folder = Folder::of(graph);
    folder.import().unwrap();
    let source = std::fs::read_to_string(folder.path("out/model.rs")).unwrap();
    let snapshot = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.rs"));
    if std::env::var("SNAPSHOTS").is_ok_and(|mode| mode == "overwrite") {
        std::fs::write(&snapshot, &source).unwrap();
    }
    assert!(source == std::fs::read_to_string(snapshot).unwrap(), "the source is now:\n{source}");
    let weights = folder.path("out/model.safetensors");
    (folder, weights)
}

#[test]
fn gather_by_a_tensor() {
    let nodes = [node("rows", "Gather", &["table", "ids"])];
    let (_folder, weights) = pinned(
        "gather_by_tensor",
        graph(&[input("ids", I64, &["tokens"])], &[counting("table", &[3, 2])], &nodes),
    );
    let model = gather_by_tensor::Model::load(weights).unwrap();
    let rows = |ids: [i64; 2]| {
        model.forward(&Tensor::from_vec([2], ids.into()).unwrap()).map(|rows| rows.to_vec())
    };
    assert_eq!(rows([-1, -3]).unwrap(), [4.0, 5.0, 0.0, 1.0]);
    for outside in [3, -4, i64::MIN, i64::MAX] {
        assert!(
            rows([0, outside]).unwrap_err().to_string().contains("outside axis 0 of `self.table`")
        );
    }
}

#[test]
fn gather_by_a_scalar() {
    let nodes = [node("last_token", "Gather", &["x", "last"]).int("axis", 1)];
    let (_folder, weights) = pinned(
        "gather_by_scalar",
        graph(&[input("x", F32, &["batch", "time"])], &[integers("last", &[], &[-1])], &nodes),
    );
    let model = gather_by_scalar::Model::load(weights).unwrap();
    assert_eq!(
        model.forward(&Tensor::from_fn([2, 3], |[b, t]| (10 * b + t) as f32)).unwrap().to_vec(),
        [2.0, 12.0]
    );
    assert!(model.forward(&Tensor::zeros([2, 0])).is_err());
}

#[test]
fn gather_from_a_shape() {
    let nodes = [
        node("shape", "Shape", &["x"]),
        node("length", "Gather", &["shape", "second"]),
        node("count", "Cast", &["length"]).int("to", 1),
        node("shares", "Div", &["x", "count"]),
    ];
    let (_folder, weights) = pinned(
        "gather_from_shape",
        graph(&[input("x", F32, &["batch", "time"])], &[integers("second", &[], &[1])], &nodes),
    );
    assert_eq!(
        gather_from_shape::Model::load(weights)
            .unwrap()
            .forward(&Tensor::ones([1, 4]))
            .unwrap()
            .to_vec(),
        [0.25; 4]
    );
}

pub fn attention() -> Graph {
    let nodes = [
        node("shape", "Shape", &["x"]).int("end", 2),
        node("split_shape", "Concat", &["shape", "head_shape"]).int("axis", 0),
        node("projected", "MatMul", &["x", "projection"]),
        node("heads", "Reshape", &["projected", "split_shape"]),
        node("queries", "Transpose", &["heads"]).ints("perm", &[0, 2, 1, 3]),
        node("keys", "Transpose", &["heads"]).ints("perm", &[0, 2, 3, 1]),
        node("scores", "MatMul", &["queries", "keys"]),
        node("shares", "Softmax", &["scores"]),
        node("mixed", "MatMul", &["shares", "queries"]),
        node("turned", "Transpose", &["mixed"]).ints("perm", &[0, 2, 1, 3]),
        node("y", "Reshape", &["turned", "merged_shape"]),
    ];
    let constants = [
        counting("projection", &[1, 6]),
        integers("head_shape", &[2], &[2, -1]),
        integers("merged_shape", &[3], &[0, 0, 6]),
    ];
    graph(&[input("x", F32, &["batch", "seq", "1"])], &constants, &nodes)
}

#[test]
fn reshapes_become_splits_and_merges() {
    let (_folder, weights) = pinned("attention", attention());
    let y = attention::Model::load(weights).unwrap().forward(&Tensor::ones([1, 2, 1])).unwrap();
    assert_eq!(y.to_vec(), [[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]; 2].concat());
}

pub fn convolution() -> Graph {
    let nodes = [
        node("found", "Conv", &["image", "filters", "bias"]).ints("pads", &[1; 4]),
        node("active", "Relu", &["found"]),
        node("pooled", "MaxPool", &["active"])
            .ints("kernel_shape", &[2, 2])
            .ints("strides", &[2, 2]),
        node("features", "Flatten", &["pooled"]),
    ];
    let constants = [counting("filters", &[2, 1, 3, 3]), counting("bias", &[2])];
    graph(&[input("image", F32, &["batch", "1", "height", "width"])], &constants, &nodes)
}

#[test]
fn windows_size_themselves() {
    let (_folder, weights) = pinned("convolution", convolution());
    let y =
        convolution::Model::load(weights).unwrap().forward(&Tensor::ones([1, 1, 3, 3])).unwrap();
    assert_eq!(y.to_vec(), [36.0, 118.0]);
}

#[test]
fn names_never_become_code() {
    let (code, long) = ("\"); panic!(); //\n*/ {x}\u{202e}\\", "long ".repeat(40));
    let weights =
        [code, "__metadata__", "__metadata___", "device", "self", "名前", "7", "sum", "A b", "a_b"];
    let inputs = [
        input("fn", F32, &["Model", "2"]),
        input("i", F32, &[code, "2"]),
        input("", F32, &["Self", "Model"]),
    ];
    let nodes = [
        node("len", "Sum", &weights),
        node(&long, "Add", &["len", "fn"]),
        node("drop", "Concat", &[&long, "i", &long]).int("axis", 0),
    ];
    let (_folder, weights) =
        pinned("hostile_names", graph(&inputs, &weights.map(|name| counting(name, &[2])), &nodes));
    let model = hostile_names::Model::load(weights).unwrap();
    let y = model
        .forward(&Tensor::ones([1, 2]), &Tensor::zeros([1, 2]), &Tensor::zeros([4, 1]))
        .unwrap();
    assert_eq!(y.to_vec(), [1.0, 11.0, 0.0, 0.0, 1.0, 11.0]);
    let error = model
        .forward(&Tensor::ones([1, 2]), &Tensor::zeros([1, 2]), &Tensor::zeros([4, 2]))
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "index `m` is 1 in `fn_2` (axis 0 of [1, 2]) but 2 in `value` (axis 1 of [4, 2])"
    );
}

#[test]
fn written_out_functions_become_one_and_weights_are_packed() {
    let nodes = [
        node("mean", "ReduceMean", &["x", "last"]),
        node("centred", "Sub", &["x", "mean"]),
        node("squares", "Mul", &["centred", "centred"]),
        node("variance", "ReduceMean", &["squares", "last"]),
        node("safe", "Add", &["variance", "epsilon"]),
        node("spread", "Sqrt", &["safe"]),
        node("standard", "Div", &["centred", "spread"]),
        node("normal", "Mul", &["standard", "gain"]),
        node("wide", "MatMul", &["normal", "up"]),
        node("scaled", "Div", &["wide", "root_two"]),
        node("curve", "Erf", &["scaled"]),
        node("lifted", "Add", &["curve", "one"]),
        node("halved", "Mul", &["wide", "half"]),
        node("y", "Mul", &["halved", "lifted"]),
    ];
    let constants = [
        integers("last", &[1], &[-1]),
        number("epsilon", 3.0),
        counting("gain", &[2]),
        counting("up", &[2, 128]),
        number("root_two", std::f32::consts::SQRT_2),
        number("one", 1.0),
        number("half", 0.5),
    ];
    let (_folder, weights) =
        pinned("layer", graph(&[input("x", F32, &["batch", "2"])], &constants, &nodes));
    let y = layer::Model::load(weights)
        .unwrap()
        .forward(&Tensor::from_vec([1, 2], vec![3.0, 5.0]).unwrap())
        .unwrap();
    assert!(y.to_vec().into_iter().zip(128..256).all(|(y, up)| (y - 0.5 * up as f32).abs() < 1e-3));
}

#[test]
fn a_size_may_come_from_data() {
    let nodes = [
        node("places", "NonZero", &["x"]),
        node("last", "ReduceMax", &["places"]).int("keepdims", 0),
        node("before", "Range", &["zero", "last", "one"]),
    ];
    let constants = [integers("zero", &[], &[0]), integers("one", &[], &[1])];
    let (_folder, weights) =
        pinned("selection", graph(&[input("x", F32, &["4"])], &constants, &nodes));
    let x = Tensor::from_vec([4], vec![1.0, 0.0, f32::NAN, -0.0]).unwrap();
    assert_eq!(selection::Model::load(weights).unwrap().forward(&x).unwrap().to_vec(), [0, 1]);
}

#[test]
fn random_numbers_are_new_for_each_node_and_each_run() {
    let nodes = [
        node("first", "RandomNormalLike", &["logits"]),
        node("second", "RandomNormalLike", &["logits"]),
        node("difference", "Sub", &["first", "second"]),
        node("chance", "RandomUniformLike", &["logits"]),
        node("coin", "Bernoulli", &["chance"]),
        node("class", "Multinomial", &["logits"]).int("sample_size", 3),
    ];
    let mut graph = graph(&[input("logits", F32, &["rows", "3"])], &[], &nodes);
    graph
        .output
        .extend(["difference", "coin"].map(|name| ValueInfo { name: name.into(), kind: None }));
    let (_folder, weights) = pinned("random", graph);
    let model = random::Model::load(weights).unwrap();
    let logits = Tensor::from_fn([10_000, 3], |[_, class]| [1.0, 3.0, 0.0_f32][class].ln());
    let (class, difference, coin) = model.forward(&logits).unwrap();
    let means = [
        (tensor!([] = mean[i, j](class[i, j] as f32)), 0.75),
        (tensor!([] = mean[i, j](square(difference[i, j]) / 2)), 1.0),
        (tensor!([] = mean[i, j](coin[i, j])), 0.5),
    ];
    assert!(means.iter().all(|(found, wanted)| (found.item() - wanted).abs() < 0.03), "{means:?}");
    assert!(class.to_vec().iter().all(|&class| class < 2));
    assert_ne!(model.forward(&logits).unwrap().2.to_vec(), coin.to_vec());
}
