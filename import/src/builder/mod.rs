//! Builds a program, by turning formulas into statements.

mod branches;
mod loops;
mod measures;
mod shapes;
mod signature;

use std::collections::HashMap;
use std::rc::Rc;

use indicial_ir::Function;
use indicial_ir::limits::RANK;

pub use self::loops::Step;
use crate::element::Element;
use crate::error::{Result, require};
use crate::formula::{Expr, Index, Source, Tensor, indices, positions, whole_axes};
use crate::onnx::Data;
use crate::program::{Origin, Program, Statement, Variable, Write};
use crate::size::{Size, require_shape};

/// What a name in the graph stands for.
#[derive(Clone)]
pub struct Value {
    pub tensor: Tensor,
    /// If it is a constant.
    pub data: Option<Rc<Data>>,
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, data: None }
    }
}

pub struct Builder {
    program: Program,
    /// For the statements of the node at hand.
    pub name: Rc<str>,
    /// The symbols that have proved equal to an earlier one or to a constant.
    equalities: HashMap<usize, Size>,
    /// Whether a statement since `require_sound_statements` is beyond the language's limits.
    has_unsound_statement: bool,
    /// The index of the loop at hand.
    step: Option<Index>,
    /// How many branches are round the node at hand.
    branches: usize,
    /// How many nodes have drawn random numbers.
    pub streams: i64,
}

/// Whether no size in it has overflowed, nor would the bytes of its fixed axes.
fn is_sound(axes: &[Index], body: &Expr) -> bool {
    let fixed =
        axes.iter().map(Index::size).filter(|size| size.constant().is_some_and(|size| size != 0));
    let is_sound = |part: &Expr| {
        part.affine().is_none_or(|at| {
            at.offset.is_sound()
                && at.terms.iter().all(|(index, step)| index.size().is_sound() && step.is_sound())
        })
    };
    axes.iter().all(|axis| axis.size().is_sound())
        && (Size::product(fixed) * 16).is_sound()
        && body.parts().into_iter().all(is_sound)
}

impl Builder {
    pub fn new(equalities: HashMap<usize, Size>) -> Self {
        Self {
            program: Program::default(),
            name: "".into(),
            equalities,
            has_unsound_statement: false,
            step: None,
            branches: 0,
            streams: 0,
        }
    }

    pub fn finish(self) -> (Program, HashMap<usize, Size>) {
        (self.program, self.equalities)
    }

    /// Fails if a statement that was added since the last call is beyond the language's limits.
    pub fn require_sound_statements(&mut self) -> Result<()> {
        let is_unsound = std::mem::take(&mut self.has_unsound_statement);
        require!(!is_unsound, "its sizes overflow, or it needs too many axes");
        Ok(())
    }

    pub fn require_sound(&self, tensor: &Tensor) -> Result<()> {
        let (rank, shape) = (tensor.rank(), tensor.shape());
        require!(rank <= RANK, "it has {rank} axes, and a tensor has at most {RANK}");
        require_shape(&shape)?;
        require!(is_sound(&tensor.axes, &tensor.body), "its sizes overflow");
        Ok(())
    }

    fn declare(
        &mut self,
        name: Rc<str>,
        element: Element,
        shape: &[Size],
        origin: Origin,
    ) -> Tensor {
        self.program.variables.push(Variable {
            name: name.clone(),
            element,
            shape: shape.to_vec(),
            origin,
        });
        Tensor {
            name: Some(name),
            ..Tensor::of(Source::Variable(self.program.variables.len() - 1), element, shape)
        }
    }

    /// Adds a statement, and gives its variable and the whole of it.
    fn define(
        &mut self,
        axes: Vec<Vec<Index>>,
        body: Expr,
        name: Option<Rc<str>>,
    ) -> (usize, Tensor) {
        self.has_unsound_statement |= axes.len() > RANK || !is_sound(&axes.concat(), &body);
        let shape: Vec<_> =
            axes.iter().map(|axis| Size::product(axis.iter().map(Index::size))).collect();
        let (name, element) = (name.unwrap_or_else(|| self.name.clone()), body.element);
        let statement = Origin::Statement(Box::new(Statement { axes, body, write: None }));
        (self.program.variables.len(), self.declare(name, element, &shape, statement))
    }

    /// As `define`, with an axis for each of the tensor's.
    fn define_whole(&mut self, tensor: &Tensor, name: Option<Rc<str>>) -> (usize, Tensor) {
        self.define(
            tensor.axes.iter().map(|axis| vec![axis.clone()]).collect(),
            tensor.body.clone(),
            name,
        )
    }

    /// A view of the same elements. Only the `kept` axes are stored, and those along which it
    /// varies.
    pub fn store(&mut self, tensor: &Tensor, kept: &[usize]) -> Tensor {
        if kept.is_empty()
            && let Some(entries) = tensor.entries()
        {
            return Tensor {
                name: tensor.name.clone(),
                ..Tensor::table(entries, tensor.element(), &tensor.shape())
            };
        }
        let stored = tensor.without(|n| {
            let axis = &tensor.axes[n];
            !(kept.contains(&n)
                || tensor.body.along() == Some(axis)
                || !axis.size().is(1) && tensor.body.mentions(axis))
        });
        let (_, whole) = self.define_whole(&stored, tensor.name.clone());
        let at = whole_axes(&stored.axes);
        Tensor { name: whole.name.clone(), ..Tensor::new(tensor.axes.clone(), whole.at(&at)) }
    }

    /// The variable of a statement that holds the tensor and no more, and that is no earlier than `first`.
    fn owned(&mut self, tensor: &Tensor, first: usize, taken: &[usize]) -> usize {
        let is_whole = |&variable: &usize| {
            let mut positions = tensor.body.arguments.iter().zip(&tensor.axes);
            variable >= first
                && !taken.contains(&variable)
                && matches!(
                    self.program.variables[variable].origin,
                    Origin::Statement(_) | Origin::Chosen(_)
                )
                && self.program.variables[variable].shape == tensor.shape()
                && positions.all(|(at, axis)| {
                    axis.size().is(1) || at.affine().and_then(|at| at.index()) == Some(axis)
                })
        };
        tensor
            .body
            .variable()
            .filter(is_whole)
            .unwrap_or_else(|| self.define_whole(tensor, tensor.name.clone()).0)
    }

    fn stem(&self) -> &str {
        self.name.trim_end_matches("_output_0")
    }

    /// Stores a step of the node at hand, under a name for its part in it.
    pub fn derive(&mut self, part: &str, tensor: &Tensor) -> Tensor {
        let name = format!("{}_{part}", self.stem());
        self.store(&Tensor { name: Some(name.into()), ..tensor.clone() }, &[])
    }

    /// A form of the tensor that is cheap to read many times, and at any position.
    pub fn view(&mut self, tensor: &Tensor) -> Tensor {
        if tensor.is_view() { tensor.clone() } else { self.store(tensor, &[]) }
    }

    /// A view that ends along these axes where its storage does, as padding and gathering need.
    pub fn stored_along(&mut self, tensor: &Tensor, axes: &[usize]) -> Tensor {
        let view =
            if tensor.entries().is_some() { self.store(tensor, &[]) } else { tensor.clone() };
        if view.is_stored_along(axes.iter().copied()) {
            view
        } else if axes.is_empty() {
            self.view(&view)
        } else {
            self.store(&view, axes)
        }
    }

    /// Stores a tensor with each group of its axes merged into one.
    pub fn merge(&mut self, tensor: &Tensor, groups: &[std::ops::Range<usize>]) -> Tensor {
        let axes = indices(&tensor.shape());
        let merged = groups.iter().map(|group| {
            let long: Vec<_> =
                axes[group.clone()].iter().filter(|axis| !axis.size().is(1)).cloned().collect();
            if long.is_empty() { vec![Index::new(&1.into())] } else { long }
        });
        self.define(merged.collect(), tensor.at(&positions(&axes)), None).1
    }

    /// A copy of `base` after `base[at] operator value`, for every tuple of the `indices`.
    pub fn scatter(
        &mut self,
        base: &Tensor,
        indices: &[Index],
        at: &[Expr],
        operator: Option<Function>,
        value: Expr,
    ) -> Tensor {
        let (variable, whole) = self.define_whole(base, None);
        let write = Write { indices: indices.to_vec(), target: whole.at(at), operator, value };
        self.has_unsound_statement |= !is_sound(&[], &write.target) || !is_sound(&[], &write.value);
        if let Origin::Statement(statement) = &mut self.program.variables[variable].origin {
            statement.write =
                Some(write).filter(|_| indices.iter().all(|index| !index.size().is(0)));
        }
        whole
    }
}
