//! `Parameters`, its derive, and checkpoints.

use indicial::{
    Cpu, Device, Dim, Dyn, Fixed, Float, Parameters, Shape, Tensor, Visitor, Weights, gradient,
    tensor,
};

use crate::support::{assert_fails, vector};

type Line<D, T = f32> = Tensor<(Dyn,), T, D>;

#[derive(Clone, Debug, PartialEq, Parameters)]
pub struct Layer<N: Dim, D>(pub Tensor<(N,), f32, D>, pub Option<Box<Line<D, f64>>>)
where
    D: Device;

#[derive(Clone, Debug, PartialEq, Parameters)]
pub struct Net<D: Device = Cpu> {
    #[parameters(rename = "embed.weight")]
    pub words: Line<D>,
    pub layers: Vec<Layer<Fixed<1>, D>>,
    pub r#type: (Line<D, i32>, [Line<D, half::bf16>; 1]),
    #[parameters(skip)]
    pub mask: Line<D>,
    #[parameters(skip)]
    pub label: String,
}

pub fn net(value: u8) -> Net {
    let layer = |bias: Option<f64>| {
        Layer(Tensor::full([1], value.into()), bias.map(|own| Box::new(vector(&[own]))))
    };
    Net {
        words: vector(&[value.into(); 2]),
        layers: vec![layer(None), layer(Some(value.into()))],
        r#type: (vector(&[value.into()]), [vector(&[value.into()])]),
        mask: vector(&[value.into(); 2]),
        label: format!("net {value}"),
    }
}

pub fn stored(name: &str) -> Weights {
    Weights::open(format!("{}/stored/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn a_skipped_field_is_a_constant() {
    let (value, slopes) = gradient(&net(3), |net, _| {
        assert_eq!(net.label, "net 3");
        tensor!([] = net.words[i] * net.mask[i])
    });
    assert_eq!(
        (value, slopes),
        (18.0, Net { words: vector(&[3.0; 2]), label: "net 3".into(), ..net(0) })
    );
    assert_eq!(net(2).to_device(&Cpu), net(2));
}

#[test]
fn a_checkpoint_has_dotted_names_and_loads_back() {
    let folder = tempfile::tempdir().unwrap();
    net(7).save(folder.path().join("net")).unwrap();
    for weights in [Weights::open(folder.path().join("net")).unwrap(), stored("net")] {
        assert_eq!(
            weights.names(),
            ["embed.weight", "layers.0.0", "layers.1.0", "layers.1.1", "type.0", "type.1.0"]
        );
        let mut loaded = net(1);
        loaded.load(&weights).unwrap();
        assert_eq!(loaded, Net { mask: net(1).mask, label: net(1).label, ..net(7) });
    }
}

#[test]
fn a_failed_load_changes_nothing() {
    type Change = fn(&mut Net);
    let changes: [(Change, &str); 2] = [
        (|net| net.layers.push(net.layers[0].clone()), "no tensor `layers.2.0`"),
        (|net| net.r#type.0 = vector(&[1, 1]), "`type.0` is [1] in the file, but [2] here"),
    ];
    for (change, cause) in changes {
        let mut other = net(1);
        change(&mut other);
        let before = other.clone();
        assert_fails(other.load(&stored("net")), &[cause]);
        assert_eq!(other, before);
    }
}

/// Moves the first value to the sum of the others.
struct Sum(Vec<String>);

impl Visitor<1, 2> for Sum {
    fn visit<S: Shape, T: Float, D: Device>(
        &mut self,
        name: &str,
        [sum]: [&mut Tensor<S, T, D>; 1],
        [a, b]: [&Tensor<S, T, D>; 2],
    ) {
        self.0.push(name.to_owned());
        tensor!(sum[..] = a[..] + b[..];);
    }
}

#[test]
fn a_visitor_sees_the_floats_of_several_values_in_step() {
    let (mut sum, mut visitor) = (net(0), Sum(Vec::new()));
    Parameters::visit([&mut sum], [&net(1), &net(2)], &mut visitor).unwrap();
    assert_eq!(visitor.0, ["embed.weight", "layers.0.0", "layers.1.0", "layers.1.1", "type.1.0"]);
    let (Net { mask, label, r#type: (integers, _), .. }, three) = (net(0), net(3));
    assert_eq!(sum, Net { mask, label, r#type: (integers, three.r#type.1.clone()), ..three });
}

#[test]
fn values_that_differ_are_not_visited() {
    type Change = fn(&mut Net);
    let changes: [(Change, &str); 3] = [
        (|net| net.layers.truncate(1), "`layers` has length 2 in one value but 1 in another"),
        (|net| net.layers[1].1 = None, "`layers.1.1` is `Some` in one value but `None`"),
        (|net| net.r#type.0 = vector(&[]), "`type.0` is [1] in one value but [0]"),
    ];
    for (change, cause) in changes {
        let (mut other, mut visitor) = (net(1), Sum(Vec::new()));
        change(&mut other);
        assert_fails(Parameters::visit([&mut net(0)], [&net(1), &other], &mut visitor), &[cause]);
        assert_eq!(visitor.0, [""; 0]);
    }
}
