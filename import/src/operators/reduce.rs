//! Folds and running sums along axes.

use indicial_ir::Function::{Abs, Ln, Powf, Sqrt, Square};
use indicial_ir::{Composite, Reducer, Scan};

use super::{Outputs, Row, axis, distinct_axes, one, require_rank};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::{fail, require};
use crate::formula::{Affine, Expr, Form, Index, Kind, Tensor, indices, positions};
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[
    (
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceLogSumExp ReduceLogSum \
         ReduceSumSquare ReduceL1 ReduceL2",
        "axes:ints keepdims:int noop_with_empty_axes:int",
        reduce,
    ),
    ("GlobalAveragePool GlobalMaxPool", "", global_pool),
    ("GlobalLpPool", "p:int", global_pool),
    ("TopK", "axis:int largest:int sorted:int", top),
    ("ArgMax ArgMin", "axis:int keepdims:int select_last_index:int", search),
    ("CumSum CumProd", "exclusive:int reverse:int", running),
];

/// `fold` of the elements along some axes, which stay with size 1 if they are `kept`.
pub fn folded(
    x: &Tensor,
    along: &[usize],
    is_kept: bool,
    fold: impl FnOnce(Expr, &[Index]) -> Expr,
) -> Tensor {
    let all = indices(&x.shape());
    let over: Vec<_> =
        (0..x.rank()).filter(|axis| along.contains(axis)).map(|axis| all[axis].clone()).collect();
    let axes = all.iter().filter(|index| is_kept || !over.contains(index));
    let axes =
        axes.map(|index| if over.contains(index) { Index::new(&1.into()) } else { index.clone() });
    Tensor::new(axes.collect(), fold(x.at(&positions(&all)), &over))
}

/// A form that keeps its index, and so must be stored. Its `others` arguments are fitted to `x`.
pub fn scanned(
    builder: &mut Builder,
    x: &Tensor,
    form: Form,
    along: usize,
    others: &[&Tensor],
) -> Tensor {
    let axes = indices(&x.shape());
    let arguments: Vec<_> =
        [&[x], others].concat().iter().map(|own| own.broadcast_at(&positions(&axes))).collect();
    let body = Expr::new(Kind::Scan(form, axes[along].clone()), arguments, x.element());
    builder.store(&Tensor::new(axes, body), &[])
}

fn fold(name: &str, x: Expr, over: &[Index]) -> Expr {
    let (element, count) = (x.element, Size::product(over.iter().map(Index::size)));
    let [least, greatest] = element.extremes().map(|number| Expr::number(number, element));
    // Integers go through a float for what only floats can do.
    let real = x.cast(if element.is_float() { element } else { Element::F64 });
    match name {
        "Max" | "LogSumExp" if count.is(0) => least,
        "Min" if count.is(0) => greatest,
        "Prod" if count.is(0) => x.like(1.0),
        "Mean" if count.is(0) => x.like(f64::NAN),
        "Max" => x.reduce(if element == Element::Bool { Reducer::Any } else { Reducer::Max }, over),
        "Min" => x.reduce(if element == Element::Bool { Reducer::All } else { Reducer::Min }, over),
        "Prod" => x.reduce(Reducer::Prod, over),
        "Mean" => real.reduce(Reducer::Mean, over).cast(element),
        "LogSumExp" => {
            let over: Vec<_> = over.iter().filter(|index| !index.size().is(1)).cloned().collect();
            let (is_alone, within) = (over.is_empty(), real.element);
            if is_alone {
                x
            } else {
                Expr::new(Kind::Reduce(Form::Composite(Composite::LogSumExp), over), [real], within)
                    .cast(element)
            }
        }
        "LogSum" => real.sum(over).call(Ln).cast(element),
        "SumSquare" => x.call(Square).sum(over),
        "L1" => x.call(Abs).sum(over),
        "L2" => real.cast(real.element.widened()).call(Square).sum(over).call(Sqrt).cast(element),
        _ => x.sum(over),
    }
}

fn reduce(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let name = &node.operator()["Reduce".len()..];
    let x = if matches!(name, "Max" | "Min") { node.input(0)? } else { node.numbers(0)? };
    let mut along = distinct_axes(&node.constants(1, "axes")?.unwrap_or_default(), x.rank())?;
    if along.is_empty() && !node.is_set("noop_with_empty_axes") {
        along.extend(0..x.rank());
    }
    one(folded(x, &along, node.integer("keepdims", 1) != 0, |x, over| fold(name, x, over)))
}

fn global_pool(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    require_rank(x, 2..)?;
    one(folded(x, &(2..x.rank()).collect::<Vec<_>>(), true, |x, over| match node.operator() {
        "GlobalMaxPool" => fold("Max", x, over),
        "GlobalLpPool" => norm(node, x, over),
        _ => fold("Mean", x, over),
    }))
}

/// The norm whose power is the attribute `p`.
pub fn norm(node: &Node<'_>, x: Expr, over: &[Index]) -> Expr {
    match node.integer("p", 2) as f64 {
        1.0 => fold("L1", x, over),
        2.0 => fold("L2", x, over),
        p => x
            .cast(x.element.widened())
            .call(Abs)
            .with(Powf, p)
            .sum(over)
            .with(Powf, 1.0 / p)
            .cast(x.element),
    }
}

fn top(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.numbers(0)?;
    let along = axis(node.integer("axis", -1), x.rank())?;
    let [count] = &node.required_sizes(1, "count")?[..] else { fail!("it needs one count") };
    require!(!count.reaches(x.size(along) + 1), "it wants more elements than there are");
    let (x, mut axes) = (builder.stored_along(x, &[along]), indices(&x.shape()));
    let mut key = x.at(&positions(&axes));
    // Both reverse the order exactly, and keep that of equal elements.
    if node.integer("largest", 1) == 0 {
        key = if key.element.is_float() { -key } else { !key };
    }
    let kept = Index::new(count);
    let over = std::mem::replace(&mut axes[along], kept.clone());
    let ids = builder.derive(
        "ids",
        &Tensor::new(axes, Expr::new(Kind::Top { over, kept }, [key], Element::I64)),
    );
    let values = Tensor::from_fn(&ids.shape(), |mut at| {
        at[along] = ids.at(&at);
        x.at(&at)
    });
    Ok(vec![builder.view(&values).into(), ids.into()])
}

fn reversed(builder: &mut Builder, x: &Tensor, along: usize) -> Tensor {
    builder.view(x).sliced(along, &(x.size(along) - 1), -1, x.size(along))
}

fn search(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, reducer) = (
        node.numbers(0)?,
        if node.operator() == "ArgMax" { Reducer::Argmax } else { Reducer::Argmin },
    );
    let (along, is_kept) =
        (axis(node.integer("axis", 0), x.rank())?, node.integer("keepdims", 1) != 0);
    require!(!x.size(along).is(0), "it searches an empty axis");
    one(match node.is_set("select_last_index") {
        true => folded(&reversed(builder, x, along), &[along], is_kept, |term, over| {
            Expr::size(x.size(along) - 1) - term.reduce(reducer, over)
        }),
        false => folded(x, &[along], is_kept, |term, over| term.reduce(reducer, over)),
    })
}

fn running(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (form, identity) =
        if node.operator() == "CumSum" { (Scan::Cumsum, 0.0) } else { (Scan::Cumprod, 1.0) };
    let mut x = node.numbers(0)?.clone();
    let Some(&[number]) = node.constants(1, "axis")?.as_deref() else { fail!("it needs one axis") };
    let along = axis(number, x.rank())?;
    if x.is_empty() {
        return one(x);
    } else if node.is_set("reverse") {
        x = reversed(builder, &x, along);
    }
    if node.is_set("exclusive") {
        let earlier = builder
            .stored_along(&x, &[along])
            .along(along, x.size(along), |index| Affine::from(-1).plus(1, index).into());
        x = earlier.map(|term| term.padded(identity));
    }
    let totals = scanned(builder, &x, Form::Scan(form), along, &[]);
    one(if node.is_set("reverse") { reversed(builder, &totals, along) } else { totals })
}
