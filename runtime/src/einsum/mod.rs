//! Contractions whose equation is known only at run time.

mod equation;

use std::panic::Location;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indicial_ir::{
    Block, Builder, ElementType, Function, Op, Reducer, Rule, Source, Tensor, unmerged,
};
use ndarray::{ArrayD, ArrayViewD};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::equation::{Equation, Label};
use crate::arguments::{Arguments, Input};
use crate::error::Result;
use crate::site::{Output, Site, run_into};
use crate::{Element, Error};

/// Contracts the `operands` as `numpy.einsum` does, with the planner of [`tensor!`](crate::tensor).
///
/// Any letter is a label. Without `->`, the result has the axes of `...`, and then the labels that
/// appear once, in the order of their code points. A label that an operand repeats takes a diagonal,
/// and an axis of size 1 broadcasts. On `bool`, a product is *and* and a sum is *or*.
///
/// The plans of the 128 equations that were last used are kept.
///
/// # Errors
///
/// If the equation is malformed or does not fit the operands, in which case the message points at
/// the character; if sizes disagree; or if a rank is over 12, or the result cannot be allocated.
///
/// ```
/// use ndarray::array;
///
/// let (a, v) = (array![[1, 2], [3, 4]].into_dyn(), array![10, 1].into_dyn());
/// assert_eq!(indicial::einsum("ij,j->i", &[a.view(), v.view()])?, array![12, 34].into_dyn());
/// assert_eq!(indicial::einsum("ii", &[a.view()])?.sum(), 5);
/// # Ok::<(), indicial::Error>(())
/// ```
pub fn einsum<T: Element>(equation: &str, operands: &[ArrayViewD<'_, T>]) -> Result<ArrayD<T>> {
    let inputs = operands.iter().map(Input::of_view).collect();
    contract(equation, inputs, T::ELEMENT_TYPE == ElementType::Bool).map(Output::into_array)
}

fn contract(text: &str, inputs: SmallVec<[Input<'_>; 4]>, is_bool: bool) -> Result<Output> {
    let ranks: SmallVec<[usize; 8]> = inputs.iter().map(Input::rank).collect();
    let contraction = Contraction::find(text, &ranks, is_bool)?;
    let (equation, mut result) = (&contraction.equation, [None]);
    let sizes = sizes(equation, &inputs)?;
    let each = inputs.into_iter().zip(&equation.inputs);
    let operands: SmallVec<[_; 4]> =
        each.map(|(input, labels)| input.stretched(labels.iter().map(|&own| sizes[own]))).collect();
    if let Some(n) =
        operands.iter().position(|own| crate::shape::element_count(own.shape()).is_none())
    {
        return Err(Error::new(format_args!(
            "einsum: operand {n} broadcasts to {:?}, which is too large",
            operands[n].shape()
        )));
    }
    let arguments = Arguments::of(&operands);
    run_into(&contraction.site, &arguments, &mut result, Location::caller())?;
    Ok(result[0].take().expect("it has a result"))
}

/// The size of each label. An axis of size 1 broadcasts, but not along a diagonal.
fn sizes(equation: &Equation, inputs: &[Input<'_>]) -> Result<SmallVec<[usize; 16]>> {
    // For each label, the operand and axis that give its size.
    let mut sources =
        SmallVec::<[Option<(usize, usize)>; 16]>::from_elem(None, equation.labels.len());
    let size = |(n, axis): (usize, usize)| inputs[n].shape()[axis];
    for (n, labels) in equation.inputs.iter().enumerate() {
        for (axis, &label) in labels.iter().enumerate() {
            let (own, twin) = ((n, axis), labels[..axis].iter().position(|&other| other == label));
            let other = match (twin, sources[label]) {
                (Some(twin), _) => (n, twin),
                (None, Some(_)) if size(own) == 1 => own,
                (None, source) => {
                    *sources[label].insert(source.filter(|&other| size(other) != 1).unwrap_or(own))
                }
            };
            if size(own) != size(other) {
                let [first, second] = [other, own].map(|(n, axis)| {
                    format!(
                        "{} in operand {n} (axis {axis} of {:?})",
                        size((n, axis)),
                        inputs[n].shape()
                    )
                });
                let subject = match equation.labels[label] {
                    Label::Letter(letter) => format!("label `{letter}`"),
                    Label::Broadcast(_) => "an axis of `...`".to_owned(),
                };
                return Err(Error::new(format_args!("einsum: {subject} is {first} but {second}")));
            }
        }
    }
    Ok(sources.into_iter().flatten().map(size).collect())
}

struct Contraction {
    equation: Equation,
    site: Site,
}

const KEPT_EQUATIONS: usize = 128;

#[derive(Default)]
struct Recent {
    /// Each with the number of its last use.
    contractions: FxHashMap<Box<[u8]>, (u64, Arc<Contraction>)>,
    uses: u64,
}

impl Contraction {
    fn find(text: &str, ranks: &[usize], is_bool: bool) -> Result<Arc<Self>> {
        static RECENT: LazyLock<Mutex<Recent>> = LazyLock::new(Mutex::default);
        let mut key = SmallVec::<[u8; 64]>::from_slice(text.as_bytes());
        // Text never has either of these bytes.
        key.push(0xfe | u8::from(is_bool));
        key.extend(ranks.iter().map(|&rank| u8::try_from(rank).unwrap_or(u8::MAX)));

        let Recent { contractions, uses } =
            &mut *RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        *uses += 1;
        if let Some((used, known)) = contractions.get_mut(&key[..]) {
            *used = *uses;
            return Ok(known.clone());
        }
        let equation = Equation::new(text, ranks)?;
        let made = Arc::new(Self { site: Site::of(block(&equation, is_bool)), equation });
        if contractions.len() == KEPT_EQUATIONS {
            let oldest = contractions.values().map(|own| own.0).min();
            contractions.retain(|_, own| Some(own.0) != oldest);
        }
        contractions.insert(key[..].into(), (*uses, made.clone()));
        Ok(made)
    }
}

/// The block that the macro would make of the equation.
fn block(Equation { labels, inputs, output }: &Equation, is_bool: bool) -> Block {
    let (mut builder, mut sources) = (Builder::default(), vec![Vec::new(); labels.len()]);
    let mut operands = Vec::new();
    for (n, own) in inputs.iter().enumerate() {
        operands.push(builder.operand(format!("operand {n}"), own.len()));
        for (axis, &label) in own.iter().enumerate() {
            sources[label].push(Source {
                size: builder.length(n, axis),
                place: format!("in operand {n}"),
                axis: None,
            });
        }
    }
    let indices = labels.iter().zip(sources).map(|(label, sources)| {
        let subject =
            if let Label::Letter(letter) = label { letter.to_string() } else { "...".to_owned() };
        let index = builder.index(&subject, sources[0].size);
        builder.sizes.require(Rule::Agree { subject, sources });
        index
    });
    let indices: Vec<_> = indices.collect();
    let axes =
        |own: &[usize]| unmerged(&own.iter().map(|&label| indices[label]).collect::<Vec<_>>());

    let (times, reducer) =
        if is_bool { (Function::And, Reducer::Any) } else { (Function::Mul, Reducer::Sum) };
    let ty = operands[0].1;
    let factors: Vec<_> = operands
        .iter()
        .zip(inputs)
        .map(|(operand, own)| builder.read_all(operand.0, &axes(own), ty))
        .collect();
    let product =
        factors.into_iter().reduce(|a, b| builder.block.push(Op::Map(times, vec![a, b]), ty));
    let body = product.expect("an equation has an operand");
    let over: Vec<_> = (0..labels.len())
        .filter(|label| !output.contains(label))
        .map(|label| indices[label])
        .collect();
    let body = if over.is_empty() {
        body
    } else {
        builder.block.push(Op::Reduce { reducer, over, body }, ty)
    };
    let name = "the result".to_owned();
    let result = builder.tensor(Tensor::Local {
        name,
        axes: axes(output),
        body,
        step: false,
        derived: false,
    });
    builder.block.results.push(result);
    builder.finish()
}
