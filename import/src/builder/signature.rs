//! A graph's inputs, constants and outputs.

use std::rc::Rc;

use super::{Builder, Value};
use crate::element::{Element, Number, Onnx};
use crate::error::{Result, fail, require};
use crate::formula::{Expr, MOST_ENTRIES, Tensor};
use crate::onnx::{Data, proto};
use crate::program::Origin;
use crate::size::{Size, shown};

fn tensor_type(info: &proto::ValueInfo) -> Option<&proto::TensorType> {
    info.kind.as_ref()?.tensor_type.as_ref()
}

impl Builder {
    pub fn input(&mut self, info: &proto::ValueInfo) -> Result<Tensor> {
        let Some(declared) = tensor_type(info) else { fail!("it is not a tensor") };
        let element = Element::from_onnx(declared.elem_type.into())?;
        let Some(shape) = &declared.shape else { fail!("its rank is not stated") };
        let shape: Vec<_> = shape
            .dim
            .iter()
            .map(|dim| match dim.dim_value {
                Some(size @ 0..) => size.into(),
                // Exporters write `?` for each size of which they know nothing.
                _ => self.symbol(if dim.dim_param == "?" { "" } else { &dim.dim_param }),
            })
            .collect();
        let tensor = self.declare(info.name.as_str().into(), element, &shape, Origin::Input);
        self.require_sound(&tensor).map(|()| tensor)
    }

    pub fn constant(&mut self, name: &str, data: Rc<Data>) -> Result<Value> {
        let (element, shape): (_, Vec<Size>) =
            (data.element, data.shape.iter().map(|&size| (size as i64).into()).collect());
        let entry = |number| {
            if let Number::Integer(value) = number {
                i64::try_from(value).ok().map(Size::from)
            } else {
                None
            }
        };
        let entries = data.numbers().map(entry).take(MOST_ENTRIES + 1).collect::<Option<Vec<_>>>();
        let tensor = match (data.numbers().len(), entries) {
            (0 | 1, _) => {
                let only = data.numbers().next().unwrap_or(Number::Integer(0));
                Tensor::from_fn(&shape, |_| Expr::number(only, element))
            }
            // A few integers are written in the source, where shape arithmetic can use them.
            (..=MOST_ENTRIES, Some(entries)) => Tensor::table(entries, element, &shape),
            _ => self.declare(name.into(), element, &shape, Origin::Weight(data.clone())),
        };
        self.require_sound(&tensor)?;
        Ok(Value { tensor: Tensor { name: Some(name.into()), ..tensor }, data: Some(data) })
    }

    pub fn output(&mut self, info: &proto::ValueInfo, tensor: &Tensor) -> Result<()> {
        if let Some(declared) = tensor_type(info) {
            let (found, element) =
                (tensor.element(), Element::from_onnx(declared.elem_type.into()));
            require!(
                declared.elem_type == 0 || element? == found,
                "it is declared with another type than its `{found}`"
            );
            let dims = declared.shape.as_ref().map(|shape| &shape.dim);
            let agrees = |(dim, size): (&proto::Dimension, Size)| {
                dim.dim_value.zip(size.constant()).is_none_or(|(a, b)| a < 0 || a == b)
            };
            let fits = dims.is_none_or(|dims| {
                dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(agrees)
            });
            require!(fits, "it is declared with another shape than its {}", shown(&tensor.shape()));
        }
        let variable = self.owned(tensor, 0, &self.program.outputs.clone());
        self.program.variables[variable].name = info.name.as_str().into();
        self.program.outputs.push(variable);
        Ok(())
    }
}
