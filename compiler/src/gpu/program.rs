//! A program: launches in order, and the buffer that each of their bindings takes.

use std::ops::Range;
use std::sync::Arc;

use indicial_ir::ElementType;
use rustc_hash::FxHashMap;

use super::shader::{Access, Parameter, Shader};
use crate::graph::{Fault, Sizes, ValueId};

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Operand(usize),
    /// An entry of [`Program::buffers`].
    Own(usize),
}

/// A value, and the number of one of the buffers that it lies in.
pub type PageOf = (ValueId, usize);

pub struct Launch {
    pub shader: Arc<Shader>,
    pub cubes: usize,
    /// Roughly, the operations of one cube.
    pub work: usize,
    pub parameters: Vec<Parameter>,
    /// For each binding.
    pub buffers: Vec<PageOf>,
}

impl Launch {
    pub fn written(&self) -> impl Iterator<Item = PageOf> {
        let bound = self.buffers.iter().zip(&self.shader.bindings);
        bound.filter(|(_, binding)| binding.access != Access::Read).map(|(&page, _)| page)
    }

    /// Its cubes, in parts that each take at most so many operations, as long as those fill a small GPU.
    pub fn parts(&self, most_work: Option<usize>) -> impl Iterator<Item = Range<usize>> {
        const FEWEST_CUBES: usize = 32;
        let at_once =
            most_work.map_or(usize::MAX, |most| (most / self.work.max(1)).max(FEWEST_CUBES));
        (0..self.cubes)
            .step_by(at_once)
            .map(move |first| first..self.cubes.min(first.saturating_add(at_once)))
    }
}

/// For each candidate, its shader, its cubes, and the logarithm of the work of one. So a product
/// that grows a little at each call seldom has a new key.
pub type ChoiceKey = Vec<(u128, usize, u32)>;

/// Launches that bind the same values and give the same bits.
pub struct Choice {
    /// The first is the likeliest to be fastest.
    pub candidates: Vec<Launch>,
    /// On one card, choices with equal keys have the same winner.
    pub key: ChoiceKey,
}

impl Choice {
    pub fn new(candidates: Vec<Launch>) -> Self {
        let key = |own: &Launch| (own.shader.fingerprint, own.cubes, own.work.max(1).ilog2());
        Self { key: candidates.iter().map(key).collect(), candidates }
    }
}

pub enum Step {
    /// Each round launches them all.
    Launch { launches: Vec<Launch>, rounds: usize },
    /// Launches one candidate, which the runtime picks by timing them.
    Fastest(Choice),
    /// With the type of the culprit.
    Check(Fault, ElementType),
}

impl Step {
    /// The first candidate stands for a choice.
    pub fn launches(&self) -> &[Launch] {
        match self {
            Self::Launch { launches, .. } => launches,
            Self::Fastest(choice) => &choice.candidates[..1],
            Self::Check(..) => &[],
        }
    }

    pub fn buffers(&self) -> Vec<ValueId> {
        match self {
            Self::Launch { launches, .. } | Self::Fastest(Choice { candidates: launches, .. }) => {
                launches.iter().flat_map(|launch| &launch.buffers).map(|page| page.0).collect()
            }
            Self::Check(fault, _) => vec![fault.first, fault.culprit],
        }
    }
}

pub struct Program {
    /// Those of each group.
    pub steps: Vec<Vec<Step>>,
    pub places: FxHashMap<ValueId, Place>,
    /// The bytes of each result, and then of each piece of scratch.
    pub buffers: Vec<usize>,
    pub results: Vec<(ElementType, Sizes)>,
}
