//! Small models, made in place.

use std::path::{Path, PathBuf};

use prost::Message;
use tempfile::TempDir;

use crate::proto::{self, Attribute, Graph, Node, Tensor, ValueInfo};

pub const F32: i32 = 1;
pub const I64: i32 = 7;

/// Each dim is a number or a name.
pub fn input(name: &str, elem_type: i32, dims: &[&str]) -> ValueInfo {
    let dim = dims.iter().map(|&dim| match dim.parse() {
        Ok(size) => proto::Dimension { dim_value: Some(size), ..Default::default() },
        Err(_) => proto::Dimension { dim_param: dim.into(), ..Default::default() },
    });
    let tensor_type =
        proto::TensorType { elem_type, shape: Some(proto::Shape { dim: dim.collect() }) };
    ValueInfo { name: name.into(), kind: Some(proto::Type { tensor_type: Some(tensor_type) }) }
}

/// 0, 1, 2 and so on.
pub fn counting(name: &str, dims: &[i64]) -> Tensor {
    let float_data = (0..dims.iter().product()).map(|n: i64| n as f32).collect();
    Tensor {
        name: name.into(),
        dims: dims.into(),
        data_type: F32,
        float_data,
        ..Default::default()
    }
}

pub fn number(name: &str, value: f32) -> Tensor {
    Tensor { float_data: vec![value], ..counting(name, &[]) }
}

pub fn integers(name: &str, dims: &[i64], values: &[i64]) -> Tensor {
    Tensor {
        name: name.into(),
        dims: dims.into(),
        data_type: I64,
        int64_data: values.into(),
        ..Default::default()
    }
}

/// Named after its output.
pub fn node(output: &str, operator: &str, inputs: &[&str]) -> Node {
    let input = inputs.iter().map(|&name| name.into()).collect();
    Node {
        name: format!("make {output}"),
        op_type: operator.into(),
        input,
        output: vec![output.into()],
        ..Default::default()
    }
}

impl Node {
    fn with(mut self, name: &str, attribute: Attribute) -> Self {
        self.attribute.push(Attribute { name: name.into(), ..attribute });
        self
    }

    pub fn int(self, name: &str, i: i64) -> Self {
        self.with(name, Attribute { kind: 2, i, ..Default::default() })
    }

    pub fn text(self, name: &str, text: &'static str) -> Self {
        self.with(name, Attribute { kind: 3, s: text.into(), ..Default::default() })
    }

    pub fn ints(self, name: &str, ints: &[i64]) -> Self {
        self.with(name, Attribute { kind: 7, ints: ints.into(), ..Default::default() })
    }
}

/// Its output is that of its last node.
pub fn graph(inputs: &[ValueInfo], initializers: &[Tensor], nodes: &[Node]) -> Graph {
    let output = vec![ValueInfo { name: nodes[nodes.len() - 1].output[0].clone(), kind: None }];
    Graph {
        input: inputs.into(),
        initializer: initializers.into(),
        node: nodes.into(),
        output,
        ..Default::default()
    }
}

pub fn encoded(graph: Graph, version: i64) -> Vec<u8> {
    let opset_import = vec![proto::OperatorSet { domain: String::new(), version }];
    proto::Model { graph: Some(graph), opset_import }.encode_to_vec()
}

/// A folder with `in/model.onnx`, and room for `out`.
pub struct Folder(TempDir);

impl Folder {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path("in")).unwrap();
        std::fs::write(folder.path("in/model.onnx"), bytes).unwrap();
        folder
    }

    pub fn of(graph: Graph) -> Self {
        Self::of_bytes(&encoded(graph, 18))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn import(&self) -> Result<(), indicial_import::Error> {
        indicial_import::import(self.path("in/model.onnx"), self.path("out"))
    }

    #[track_caller]
    pub fn assert_refused(&self, parts: &[&str]) {
        let message = self.import().expect_err("it should be refused").to_string();
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{message:?} does not mention {parts:?}"
        );
        assert!(!self.path("out").exists());
    }
}

/// The names and the contents of a folder's files.
pub fn contents(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut all: Vec<_> = entries
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                std::fs::read(entry.path()).unwrap_or_default(),
            )
        })
        .collect();
    all.sort();
    all
}
