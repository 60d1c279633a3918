//! Cuts generated losses into several blocks, and checks their gradients through a tape.

use std::collections::HashMap;
use std::marker::PhantomData;

use fastrand::Rng;
use indicial::__private::{self as runtime, Arguments, Destination, Input, Output};
use indicial::{Cpu, Device, Dyn, ElementType, Error, Gpu, Tape, Tensor, try_gradient};

use crate::case::Case;
use crate::dense::Dense;
use crate::execute::{given_types, is_written};
use crate::generate::{self, Operand, Program, all_positions};
use crate::gradients::{Loss, numbers};
use crate::scalar::Scalar;
use crate::spread::{Spread, copy};
use crate::strided::lay_out;
use crate::tracked::Tracked;
use crate::verdict::{Verdict, is_refusal};

type Flat<D = Cpu> = Tensor<(Dyn,), f64, D>;

/// An `f64` operand, as a view of a parameter.
struct Viewed<'p> {
    operand: &'p Operand,
    offset: usize,
    strides: Vec<isize>,
}

impl<'p> Viewed<'p> {
    /// Row-major or column-major; forwards, backwards or with gaps.
    fn new(operand: &'p Operand, random: &mut Rng) -> Self {
        let Dense { shape, values, .. } = &operand.dense;
        let (step, is_transposed) = ([1, 1, -1, 2][random.usize(..4)], random.u8(..4) == 0);
        let inner = |axis: usize| if is_transposed { &shape[..axis] } else { &shape[axis + 1..] };
        let strides =
            (0..shape.len()).map(|axis| step * inner(axis).iter().product::<usize>() as isize);
        Self {
            operand,
            offset: if step < 0 { values.len().saturating_sub(1) } else { 0 },
            strides: strides.collect(),
        }
    }

    /// Where each element is in the parameter.
    fn places(&self) -> Vec<usize> {
        self.operand.dense.shape.iter().zip(&self.strides).fold(
            vec![self.offset],
            |outer, (&size, &stride)| {
                let line = |start: usize| {
                    (0..size as isize).map(move |n| start.wrapping_add_signed(n * stride))
                };
                outer.into_iter().flat_map(line).collect()
            },
        )
    }

    fn parameter(&self) -> Flat {
        let places = self.places();
        let mut flat = Flat::full([places.iter().max().map_or(0, |last| last + 1)], f64::NAN);
        places
            .into_iter()
            .zip(numbers(&self.operand.dense))
            .for_each(|(place, value)| flat[[place]] = value);
        flat
    }

    fn input<'a, D: Device>(&self, flat: &'a Flat<Tape<D>>) -> Input<'a> {
        // SAFETY: it is only read.
        unsafe {
            runtime::operand(flat).checked().0.restrided(
                self.offset,
                &self.operand.dense.shape,
                &self.strides,
            )
        }
    }
}

/// A block, and the names of its results.
struct Piece {
    case: Case,
    results: Vec<String>,
}

/// Each reads `anchor`, so that it runs on the tape, and returns the locals that it defines.
fn pieces(seed: u64, program: &Program, random: &mut Rng) -> Result<Vec<Piece>, String> {
    let (header, body) = program.source.split_once('\n').expect("it has a header");
    let mut body = body.to_owned();
    for rank in 0..6 {
        body = body.replace(&all_positions(rank + 1), "[..]");
    }
    let known = |name: &str, element| Operand {
        name: name.to_owned(),
        dense: Dense { element, shape: Vec::new(), values: Vec::new() },
        tracked: Tracked::default(),
    };
    let (mut pieces, mut operands) =
        (Vec::new(), [&program.operands[..], &[known("anchor", ElementType::F64)]].concat());
    let (mut text, mut results, mut lines) = (String::new(), Vec::new(), body.lines().peekable());
    while let Some(line) = lines.next() {
        let is_closed = |text: &str| text.matches('{').count() == text.matches('}').count();
        if let Some(rest) = line.strip_prefix("let ").filter(|_| is_closed(&text)) {
            results.extend(
                rest.trim_start_matches("mut ").split(['[', ' ']).next().map(str::to_owned),
            );
        }
        text += &format!("{line}\n");
        let is_last = lines.peek().is_none_or(|next| next.starts_with("let loss"));
        if is_closed(&text) && (is_last || results.len() == 3 || random.bool()) {
            let tail = if results.is_empty() {
                String::new()
            } else {
                format!("({},)", results.join(", "))
            };
            let source =
                format!("{header} let anchored = anchor[];\n{}{tail}", std::mem::take(&mut text));
            let case = Case::lower(
                seed,
                Program { source, operands: operands.clone(), results: Vec::new() },
                random.clone(),
            )?;
            for (name, &result) in results.iter().zip(&case.block.results) {
                let ty =
                    case.block.computed_type(case.block.origin(result)).expect("it is a local");
                operands.push(known(name, case.types[ty.get()]));
            }
            pieces.push(Piece { case, results: std::mem::take(&mut results) });
        }
    }
    Ok(pieces)
}

impl Piece {
    /// It reads each name from the `tensors`, or else from the `views`.
    fn run(
        &self,
        tensors: &mut HashMap<String, Output>,
        views: &HashMap<&str, Input<'_>>,
    ) -> Result<(), Error> {
        let Case { block, types, site, .. } = &self.case;
        let mut targets = HashMap::new();
        for (_, operand) in block.operands.iter().enumerate().filter(|own| is_written(block, own.0))
        {
            let name = operand.name.as_str();
            targets.insert(
                name,
                tensors
                    .remove(name)
                    .map_or_else(|| copy(views[name].reborrow(), None, Destination::Any), Ok)?,
            );
        }
        let mut written: HashMap<_, _> =
            targets.iter_mut().map(|(&name, own)| (name, own.input_mut())).collect();
        let inputs = block.operands.iter().map(|own| own.name.as_str()).map(|name| {
            written
                .remove(name)
                .or_else(|| tensors.get(name).map(Output::input))
                .unwrap_or_else(|| views[name].reborrow())
        });
        let (inputs, types) = (inputs.collect::<Vec<_>>(), given_types(block, types));
        let arguments = Arguments { types: &types, ..Arguments::of(&inputs) };
        let results = match self.results.len() {
            0 => runtime::run::<0>(site, &arguments).map(Vec::from),
            1 => runtime::run::<1>(site, &arguments).map(Vec::from),
            2 => runtime::run::<2>(site, &arguments).map(Vec::from),
            _ => runtime::run::<3>(site, &arguments).map(Vec::from),
        }?;
        tensors.extend(self.results.iter().cloned().zip(results));
        tensors.extend(targets.into_iter().map(|(name, own)| (name.to_owned(), own)));
        Ok(())
    }
}

fn slopes<D: Device>(
    device: &D,
    program: &Program,
    viewed: &[Viewed<'_>],
    pieces: &[Piece],
) -> Result<Vec<Flat>, Error> {
    let parameters: Vec<_> = viewed.iter().map(|own| own.parameter().to_device(device)).collect();
    let (_, slopes) = try_gradient(&parameters, |flats, tape| {
        let anchor = Tensor::<(), f64, _>::try_zeros_on(tape, [])?;
        let each = viewed
            .iter()
            .zip(flats)
            .map(|(own, flat)| (own.operand.name.as_str(), own.input(flat)));
        let views = each.chain([("anchor", runtime::operand(&anchor).checked().0)]).collect();
        let (mut tensors, random) = (HashMap::new(), &mut Rng::with_seed(viewed.len() as u64));
        for (own, flat) in
            viewed.iter().zip(flats).filter(|_| Spread::new(&[], &mut Rng::new()).is_some())
        {
            let destination = Spread::destination(own.operand.dense.shape.len(), random);
            tensors.insert(own.operand.name.clone(), copy(own.input(flat), None, destination)?);
        }
        for Operand { name, dense, .. } in
            program.operands.iter().filter(|own| own.dense.element != ElementType::F64)
        {
            tensors.insert(
                name.clone(),
                copy(
                    lay_out(dense, false, None, &mut Rng::with_seed(0)).input(),
                    None,
                    Destination::Any,
                )?,
            );
        }
        pieces.iter().try_for_each(|piece| piece.run(&mut tensors, &views))?;
        Ok(tensors
            .remove("loss")
            .expect("the last defines it")
            .into_tensor::<(), f64, _>(PhantomData))
    })?;
    Ok(slopes.iter().map(Tensor::to_cpu).collect())
}

/// Checks three gradients of the program that `seed` generates, which has ranges and loops if that
/// is odd, against central differences of it as one block.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare_tape(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    let random = &mut Rng::with_seed(seed);
    let loss = Loss { seed, program: generate::loss(random, points, seed % 2 == 1) };
    let (program, pieces) = (&loss.program, pieces(seed, &loss.program, random)?);
    let floats = program.operands.iter().filter(|own| own.dense.element == ElementType::F64);
    let mut viewed: Vec<_> = floats.map(|operand| Viewed::new(operand, random)).collect();
    random.shuffle(&mut viewed);
    let context = pieces
        .iter()
        .map(|piece| format!("{{ {} }}\n", piece.case.program.source))
        .collect::<String>();
    #[cfg(feature = "mpi")]
    let cluster = crate::spread::HANDLE.with_borrow(Clone::clone);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match gpu {
        Some(gpu) => slopes(gpu, program, &viewed, &pieces),
        #[cfg(feature = "mpi")]
        None if cluster.is_some() => {
            slopes(cluster.as_ref().expect("it is there"), program, &viewed, &pieces)
        }
        None => slopes(&Cpu, program, &viewed, &pieces),
    }));
    let slopes = match outcome
        .map_or(Err("it panicked".to_owned()), |own| own.map_err(|error| error.to_string()))
    {
        Err(error) if is_refusal(&error) => return Ok(Verdict::Refused),
        outcome => outcome.map_err(|error| program.report(seed, &format!("{error}\n{context}")))?,
    };
    let gradients = viewed.iter().zip(slopes).take(3).map(|(own, flat)| {
        let values = own.places().into_iter().map(|place| Scalar::Float(flat[[place]])).collect();
        Dense { values, ..own.operand.dense.clone() }
    });
    loss.check(
        viewed.iter().map(|own| &own.operand.name).zip(&gradients.collect::<Vec<_>>()),
        random,
        &context,
    )
}
