//! Checks `grad` on generated losses: against central differences, and a GPU against the CPU.

use fastrand::Rng;
use indicial::{ElementType, Gpu};

use crate::case::Case;
use crate::dense::{Dense, difference};
use crate::generate::{self, Operand, Program, all_positions};
use crate::scalar::Scalar;
use crate::tracked::Tracked;
use crate::verdict::{Verdict, is_refusal};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;

/// A generated loss, to which results can be appended.
pub(crate) struct Loss {
    pub seed: u64,
    pub program: Program,
}

pub(crate) fn numbers(dense: &Dense) -> impl Iterator<Item = f64> {
    dense.values.iter().map(|value| value.complex().re)
}

impl Loss {
    fn ending(&self, tail: &str) -> Result<Case, String> {
        let source = format!("{}\n{tail}", self.program.source);
        Case::lower(
            self.seed,
            Program { source, ..self.program.clone() },
            Rng::with_seed(self.seed),
        )
    }

    /// The results, and the plan.
    fn run(&self, tail: &str, gpu: Option<&Gpu>) -> Result<(Vec<Dense>, String), String> {
        let case = self.ending(tail)?;
        let (outcome, plan) = case.execute(gpu)?;
        Ok((outcome.results.map_err(|error| case.report(&error))?, plan))
    }

    /// An operand that the loss depends on. A write would make a later version the variable.
    fn variable(&self, random: &mut Rng) -> Result<Option<String>, String> {
        let is_written = |name: &str| self.program.source.contains(&format!("\n{name}["));
        let mut operands: Vec<_> = self.program.operands.iter().collect();
        random.shuffle(&mut operands);
        // The weights of the final sums come last, since a gradient by them tests the least.
        let last = self.program.source.split_once("let weighed").expect("there is a loss").1;
        operands.sort_by_key(|operand| last.contains(&format!("* {}[", operand.name)));
        for Operand { name, .. } in operands.into_iter().filter(|operand| {
            operand.dense.element == ElementType::F64 && !is_written(&operand.name)
        }) {
            match self.ending(&format!("grad(loss, {name})")) {
                Err(error) if error.contains("does not depend") => {}
                outcome => return outcome.map(|_| Some(name.clone())),
            }
        }
        Ok(None)
    }

    fn direction(&self, name: &str, random: &mut Rng) -> Dense {
        let like = &self.program.operand(name).dense;
        let values = like.values.iter().map(|_| Scalar::Float(2.0 * random.f64() - 1.0)).collect();
        Dense { values, ..like.clone() }
    }

    /// Makes the loss its own slope in one direction, so that its gradient is a second derivative.
    fn differentiate(&mut self, name: &str, random: &mut Rng) {
        let direction = self.direction(name, random);
        let at = all_positions(direction.shape.len());
        self.program.source += &format!("\nlet loss = grad(loss, {name}){at} * direction{at};");
        let (name, tracked) = ("direction".to_owned(), Tracked::default());
        self.program.operands.push(Operand { name, dense: direction, tracked });
    }

    fn moved(&self, name: &str, direction: &Dense, distance: f64) -> Result<f64, String> {
        let mut program = self.program.clone();
        let operand =
            program.operands.iter_mut().find(|operand| operand.name == name).expect("it is there");
        let values = numbers(&operand.dense).zip(numbers(direction));
        operand.dense.values =
            values.map(|(value, step)| Scalar::Float(value + distance * step)).collect();
        Ok(Self { program, ..*self }.run("loss", None)?.0[0].values[0].complex().re)
    }

    /// The slope along a direction and the size of the loss, unless there is a kink or a jump.
    fn central_difference(
        &self,
        name: &str,
        direction: &Dense,
    ) -> Result<Option<(f64, f64)>, String> {
        let losses = [-2.0, -1.0, 0.0, 1.0, 2.0]
            .iter()
            .map(|steps| self.moved(name, direction, steps * STEP));
        let [a, b, c, d, e] = losses.collect::<Result<Vec<_>, _>>()?[..] else { unreachable!() };
        let (left, right) =
            ((a - 4.0 * b + 3.0 * c) / (2.0 * STEP), (4.0 * d - e - 3.0 * c) / (2.0 * STEP));
        let is_smooth = (left - right).abs() <= TOLERANCE * (left.abs() + 0.01 * c.abs() + 0.1);
        Ok(is_smooth.then_some(((8.0 * (d - b) - (e - a)) / (12.0 * STEP), c.abs())))
    }

    /// Checks each gradient along a random direction. A report ends with the `context`.
    pub fn check<'g>(
        &self,
        gradients: impl Iterator<Item = (&'g String, &'g Dense)>,
        random: &mut Rng,
        context: &str,
    ) -> Result<Verdict, String> {
        for (name, gradient) in gradients {
            let direction = self.direction(name, random);
            let Some((wanted, size)) = self.central_difference(name, &direction)? else {
                return Ok(Verdict::Rough);
            };
            let terms =
                || numbers(gradient).zip(numbers(&direction)).map(|(slope, step)| slope * step);
            let (found, scale): (f64, f64) = (terms().sum(), terms().map(f64::abs).sum());
            let is_near = (found - wanted).abs() <= TOLERANCE * (scale + 0.01 * size + 0.1);
            if gradient.shape != direction.shape || !is_near {
                let what = format!("the slope by `{name}` is {found}, not {wanted}\n{context}");
                return Err(self.program.report(self.seed, &what));
            }
        }
        Ok(Verdict::Values)
    }
}

/// Checks two gradients of the loss that `seed` generates, or of its derivative if `seed` is a
/// multiple of 4: along a random direction, or with a `gpu`, element by element against the CPU.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare_gradient(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_loss(seed, points, false, gpu)
}

/// Likewise for a loss with ranges and loops.
///
/// # Errors
///
/// As for [`compare_gradient`].
pub fn compare_control_gradient(
    seed: u64,
    points: usize,
    gpu: Option<&Gpu>,
) -> Result<Verdict, String> {
    compare_loss(seed, points, true, gpu)
}

fn compare_loss(
    seed: u64,
    points: usize,
    has_control: bool,
    gpu: Option<&Gpu>,
) -> Result<Verdict, String> {
    let random = &mut Rng::with_seed(seed);
    let mut loss = Loss { seed, program: generate::loss(random, points, has_control) };
    if seed.is_multiple_of(4)
        && let Some(name) = loss.variable(random)?
    {
        loss.differentiate(&name, random);
    }
    let (Some(first), Some(second)) = (loss.variable(random)?, loss.variable(random)?) else {
        return Ok(Verdict::Rough);
    };
    let tail = format!("(grad(loss, {first}), grad(loss, {second}))");
    let (gradients, plan) = loss.run(&tail, None)?;
    let fail =
        |what: String, plan: &str| Err(loss.program.report(seed, &format!("{what}\n{plan}{tail}")));
    if gpu.is_some() {
        let (found, plan) = match loss.run(&tail, gpu) {
            Err(error) if is_refusal(&error) => return Ok(Verdict::Refused),
            outcome => outcome?,
        };
        let mut differences = gradients.iter().zip(&found).filter_map(|(wanted, found)| {
            let bound = numbers(wanted).fold(1.0, |bound, value| value.abs().max(bound));
            difference(wanted, found, 1e-9 * bound)
        });
        return differences
            .next()
            .map_or(Ok(Verdict::Values), |what| fail(format!("a gradient {what}"), &plan));
    }
    loss.check([first, second].iter().zip(&gradients), random, &format!("{plan}{tail}"))
}
