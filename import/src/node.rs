//! What an operator asks of its node.

use std::cell::Cell;
use std::rc::Rc;

use crate::builder::Value;
use crate::element::{Element, Number, Onnx};
use crate::error::{Error, Result, fail, require};
use crate::formula::{Expr, Tensor};
use crate::onnx::{Data, Graph, proto};
use crate::size::Size;

pub struct Node<'g> {
    proto: &'g proto::Node,
    inputs: Vec<Option<Value>>,
    graph: &'g Graph,
    /// How many inputs the operator has asked about.
    asked: Rc<Cell<usize>>,
}

impl<'g> Node<'g> {
    /// An input that the node leaves out is `None`.
    pub fn new(proto: &'g proto::Node, inputs: Vec<Option<Value>>, graph: &'g Graph) -> Self {
        Self { proto, inputs, graph, asked: Rc::default() }
    }

    /// The same node, with another value for one input.
    pub fn with_input(&self, n: usize, value: Value) -> Self {
        let mut inputs = self.inputs.clone();
        inputs[n] = Some(value);
        Self { inputs, asked: self.asked.clone(), ..*self }
    }

    /// Whether it has an input after the last that the operator has asked about.
    pub fn has_unasked_inputs(&self) -> bool {
        self.inputs.iter().skip(self.asked.get()).any(Option::is_some)
    }

    pub fn operator(&self) -> &str {
        &self.proto.op_type
    }

    pub fn opset(&self) -> i64 {
        self.graph.opset
    }

    pub fn outputs(&self) -> &[String] {
        &self.proto.output
    }

    pub fn value(&self, n: usize) -> Result<&Value> {
        self.asked.set(self.asked.get().max(n + 1));
        self.inputs
            .get(n)
            .and_then(Option::as_ref)
            .ok_or_else(|| Error::new(format_args!("input {n} is missing")))
    }

    pub fn input(&self, n: usize) -> Result<&Tensor> {
        Ok(&self.value(n)?.tensor)
    }

    pub fn optional(&self, n: usize) -> Option<&Tensor> {
        self.input(n).ok()
    }

    /// An input whose type is `accepted`, which `kind` describes.
    pub fn typed(
        &self,
        n: usize,
        kind: &str,
        accepted: impl Fn(Element) -> bool,
    ) -> Result<&Tensor> {
        let element = self.input(n)?.element();
        require!(accepted(element), "input {n} is `{element}`, and should be {kind}");
        self.input(n)
    }

    pub fn floats(&self, n: usize) -> Result<&Tensor> {
        self.typed(n, "a float", Element::is_float)
    }

    pub fn numbers(&self, n: usize) -> Result<&Tensor> {
        self.typed(n, "a number", |element| element != Element::Bool)
    }

    pub fn integral(&self, n: usize) -> Result<&Tensor> {
        self.typed(n, "an integer", |element| element != Element::Bool && !element.is_float())
    }

    /// The few numbers of an input, or none if it is absent. Those of a constant are literals.
    pub fn reals(&self, n: usize, what: &str) -> Result<Vec<Expr>> {
        match self.value(n) {
            Ok(Value { data: Some(data), .. }) => Ok(data
                .numbers()
                .map(|number| Expr::number(Number::Float(number.float()), Element::F32))
                .collect()),
            Ok(value) => value
                .tensor
                .map(|own| own.cast(Element::F32))
                .elements()
                .ok_or_else(|| Error::new(format_args!("its {what} must be a few numbers"))),
            _ => Ok(Vec::new()),
        }
    }

    /// An input of the same type as an earlier one.
    pub fn like(&self, n: usize, earlier: &Tensor) -> Result<&Tensor> {
        self.typed(n, &format!("`{}`", earlier.element()), |element| element == earlier.element())
    }

    /// As `like`, for an input that may be absent.
    pub fn optional_like(&self, n: usize, earlier: &Tensor) -> Result<Option<&Tensor>> {
        self.optional(n).map(|_| self.like(n, earlier)).transpose()
    }

    /// Every input, all of one type.
    pub fn all(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len().max(1)).map(|n| self.like(n, self.input(0)?)).collect()
    }

    /// An optional input that holds constants or shape values.
    pub fn sizes(&self, n: usize, what: &str) -> Result<Option<Vec<Size>>> {
        let Some(Value { tensor, data }) = self.value(n).ok() else { return Ok(None) };
        let stored = data.as_ref().filter(|data| data.element == Element::I64);
        let entries = stored
            .map(|data| data.numbers().map(|number| Size::from(number.integer() as i64)).collect());
        let Some(entries) = entries.or_else(|| tensor.entries()) else {
            fail!(
                "its {what} must be a few integers, whose number is fixed and which no loop changes"
            );
        };
        Ok(Some(entries))
    }

    pub fn required_sizes(&self, n: usize, what: &str) -> Result<Vec<Size>> {
        self.input(n)?;
        Ok(self.sizes(n, what)?.unwrap_or_default())
    }

    /// Constants from an attribute, or from the input that replaced it in a later opset.
    pub fn constants(&self, n: usize, name: &str) -> Result<Option<Vec<i64>>> {
        let Some(sizes) = self
            .sizes(n, name)
            .map_err(|_| Error::new(format_args!("its {name} must be constants")))?
        else {
            return Ok(self.integers(name).map(<[i64]>::to_vec));
        };
        let Some(constants) = sizes.iter().map(Size::constant).collect() else {
            fail!("its {name} must be constants")
        };
        Ok(Some(constants))
    }

    fn attribute(&self, name: &str) -> Option<&'g proto::Attribute> {
        self.proto.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.attribute(name).is_some()
    }

    pub fn integer(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i)
    }

    pub fn required_integer(&self, name: &str) -> Result<i64> {
        require!(self.has(name), "attribute `{name}` is missing");
        Ok(self.integer(name, 0))
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.integer(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.f).into()
    }

    pub fn integers(&self, name: &str) -> Option<&[i64]> {
        self.attribute(name).map(|attribute| &attribute.ints[..])
    }

    pub fn text(&self, name: &str) -> &str {
        self.attribute(name)
            .and_then(|attribute| std::str::from_utf8(&attribute.s).ok())
            .unwrap_or("")
    }

    pub fn texts(&self, name: &str) -> Option<Vec<&str>> {
        Some(
            self.attribute(name)?
                .strings
                .iter()
                .map(|text| std::str::from_utf8(text).unwrap_or(""))
                .collect(),
        )
    }

    pub fn graph(&self, name: &str) -> Result<&'g proto::Graph> {
        self.attribute(name)
            .and_then(|attribute| attribute.g.as_ref())
            .ok_or_else(|| Error::new(format_args!("attribute `{name}` is missing")))
    }

    /// The attribute `value`, in any of its forms, as a constant.
    pub fn data(&self) -> Result<Option<Rc<Data>>> {
        let Some(attribute) = self.proto.attribute.first() else { return Ok(None) };
        let list = |length: usize| vec![length as i64];
        let (floats, integers) = (
            proto::Tensor { data_type: 1, ..Default::default() },
            proto::Tensor { data_type: 7, ..Default::default() },
        );
        let tensor = match &attribute.name[..] {
            "value_float" => proto::Tensor { float_data: vec![attribute.f], ..floats },
            "value_floats" => proto::Tensor {
                dims: list(attribute.floats.len()),
                float_data: attribute.floats.clone(),
                ..floats
            },
            "value_int" => proto::Tensor { int64_data: vec![attribute.i], ..integers },
            "value_ints" => proto::Tensor {
                dims: list(attribute.ints.len()),
                int64_data: attribute.ints.clone(),
                ..integers
            },
            _ => attribute.t.clone().unwrap_or_default(),
        };
        Ok(Some(Rc::new(Data::read(&tensor, &self.graph.path)?)))
    }
}
