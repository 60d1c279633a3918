//! Axes that come from data. A formula names its axes, so each choice becomes a side of a branch.

use indicial_ir::Function::{self, And, Or};

use super::Translation;
use super::control::truth;
use crate::builder::{Builder, Value};
use crate::element::Element;
use crate::error::{Error, Result, fail};
use crate::formula::{Expr, MOST_ENTRIES, Tensor};
use crate::node::Node;
use crate::operators::Operator;

/// A node's input that lists axes.
pub struct Axes {
    input: usize,
    /// Of the tensor whose axes they are.
    rank: i64,
    is_ordered: bool,
    listed: Vec<Expr>,
}

impl Axes {
    /// Nothing unless the node has such an input, and only running the model can tell what it holds.
    pub fn of(operator: &str, input: impl Fn(usize) -> Option<Tensor>) -> Option<Self> {
        let (number, is_ordered) = match operator {
            "Slice" | "Pad" => (3, true),
            "DFT" => (2, false),
            "Squeeze" | "Unsqueeze" | "CumSum" | "CumProd" => (1, false),
            _ if operator.starts_with("Reduce") => (1, false),
            _ => return None,
        };
        let is_constant = |own: &Tensor| {
            own.entries().is_some_and(|all| all.iter().all(|axis| axis.constant().is_some()))
        };
        let given = input(number).filter(|own| {
            !is_constant(own) && matches!(own.element(), Element::I32 | Element::I64)
        })?;
        let listed = given.map(|axis| axis.cast(Element::I64)).elements()?;
        let rank = input(0)?.rank() + if operator == "Unsqueeze" { listed.len() } else { 0 };
        Some(Self { input: number, rank: rank as i64, is_ordered, listed })
    }

    /// Every list that it can hold, unless there are many.
    fn choices(&self) -> Option<Vec<Vec<i64>>> {
        (0..self.listed.len()).try_fold(vec![Vec::new()], |shorter, done| {
            let room = if self.is_ordered { 0 } else { (self.listed.len() - done - 1) as i64 };
            let longer = shorter.iter().flat_map(|list: &Vec<i64>| {
                let may_follow = |axis: &i64| {
                    list.iter().all(|own| if self.is_ordered { own != axis } else { own < axis })
                };
                (0..self.rank - room).filter(may_follow).map(|axis| [&list[..], &[axis]].concat())
            });
            Some(longer.collect::<Vec<_>>()).filter(|all| all.len() <= MOST_ENTRIES)
        })
    }

    /// Whether it holds this choice.
    fn holds(&self, choice: &[i64]) -> Tensor {
        let each = choice.iter().enumerate().map(|(n, &axis)| {
            let candidates = if self.is_ordered { &self.listed[n..=n] } else { &self.listed[..] };
            let tests = candidates.iter().flat_map(|own| {
                [axis, axis - self.rank].map(|number| own.with(Function::Eq, Expr::size(number)))
            });
            tests.reduce(|a, b| a.with(Or, b)).expect("there is a candidate")
        });
        let all = each.reduce(|a, b| a.with(And, b)).expect("a list from data is not empty");
        Tensor::new(Vec::new(), all)
    }
}

/// What to do for one choice.
type Case<'a> = dyn Fn(&mut Builder, &[i64]) -> Result<Vec<Tensor>> + 'a;

impl Translation<'_> {
    pub(super) fn for_each_choice(
        &mut self,
        node: &Node<'_>,
        operator: Operator,
        axes: &Axes,
    ) -> Result<Vec<Value>> {
        let Some(mut choices) = axes.choices() else {
            fail!("its axes come from data, and could be too many")
        };
        let shape = node.input(axes.input)?.shape();
        let case = |builder: &mut Builder, choice: &[i64]| {
            let list = Tensor::table(
                choice.iter().map(|&axis| axis.into()).collect(),
                Element::I64,
                &shape,
            );
            let results = operator(builder, &node.with_input(axes.input, list.into()))?;
            Ok(results.into_iter().map(|result| result.tensor).collect())
        };
        // A part of the list may be constant.
        choices.retain(|choice| truth(&axes.holds(choice)) != Some(false));
        // A choice that the operator refuses is an error at run time.
        let mut refusal = Error::new("it lists more axes than there are");
        choices.retain(|choice| {
            let first = self.builder.open_side();
            let outcome = case(&mut self.builder, choice);
            let outcome = self.builder.close_side(first, outcome);
            self.builder.discard(first);
            outcome.map_err(|error| refusal = error).is_ok()
        });
        if choices.is_empty() {
            return Err(refusal);
        }
        Ok(chained(&mut self.builder, axes, &choices, &case)?.into_iter().map(Into::into).collect())
    }
}

fn chained(
    builder: &mut Builder,
    axes: &Axes,
    choices: &[Vec<i64>],
    case: &Case<'_>,
) -> Result<Vec<Tensor>> {
    let holds = axes.holds(&choices[0]);
    if truth(&holds) == Some(true) {
        return case(builder, &choices[0]);
    }
    let holds = builder.measure(&holds)?.remove(0);
    if choices.len() == 1 {
        builder.assume(holds);
        return case(builder, &choices[0]);
    }
    let [yes, no] = [true, false].map(|is_first| {
        let first = builder.open_side();
        let outcome = if is_first {
            case(builder, &choices[0])
        } else {
            chained(builder, axes, &choices[1..], case)
        };
        builder.close_side(first, outcome)
    });
    builder.branch(holds, [yes?, no?])
}
