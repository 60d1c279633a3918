//! Points a program at another call that passes its guard.

use super::{Access, Buffer, Gemm, Kernel, Nest, Program, Step, Work};
use crate::Bound;
use crate::graph::{AccessPattern, Affine, Parameter, Range, row_major};

/// What differs between calls.
struct Binding<'a> {
    buffers: &'a [Buffer],
    arguments: &'a [i64],
    /// How much longer the count is than it was.
    growth: isize,
}

impl Program {
    /// Rewrites the offsets, strides and loop counts that depend on parameters. The call must have
    /// the guard of the one that was compiled.
    pub fn bind(&mut self, bound: &Bound<'_>) {
        if self.parameters.is_empty() {
            return;
        }
        self.set_arguments(|_, parameter| {
            let value = bound.value(parameter.size) - i128::from(parameter.base);
            assert!(
                (0..=parameter.most.into()).contains(&value),
                "the guard bounds each parameter"
            );
            value as i64
        });
    }

    /// `value` is given each parameter's number and the parameter.
    pub(crate) fn set_arguments(&mut self, value: impl Fn(usize, &Parameter) -> i64) {
        let before = self.count.map_or(0, |count| self.arguments[count]);
        for (number, parameter) in self.parameters.iter().enumerate() {
            self.arguments[number] = value(number, parameter);
        }
        let growth = self.count.map_or(0, |count| self.arguments[count] - before) as isize;
        for buffer in self.buffers.iter_mut().filter(|buffer| !buffer.counted.is_empty()) {
            for axis in buffer.counted.iter() {
                buffer.shape[axis] = buffer.shape[axis].wrapping_add_signed(growth);
            }
            if buffer.has_scaled_strides {
                let (element, shape) = buffer.source();
                buffer.strides = row_major(&shape, element.bytes());
            }
        }
        let binding = Binding { buffers: &self.buffers, arguments: &self.arguments, growth };
        self.kernels.iter_mut().for_each(|kernel| binding.kernel(kernel));
    }

    /// How far the count is below the greatest that the program serves.
    pub fn shortfall(&self) -> usize {
        self.count.map_or(0, |count| self.parameters[count].most - self.arguments[count]) as usize
    }
}

impl Binding<'_> {
    fn range(&self, range: &mut Range) {
        if range.is_counted {
            range.end = range.end.wrapping_add_signed(self.growth);
        }
    }

    fn kernel(&self, kernel: &mut Kernel) {
        for axis in kernel.axes.iter_mut().filter(|axis| axis.range.is_counted) {
            self.range(&mut axis.range);
            // Shorter tiles, and not fewer, keep the threads even.
            let [longest, tiles, multiple] = axis.planned;
            axis.size = axis.range.end.div_ceil(tiles).next_multiple_of(multiple).min(longest);
        }
        kernel.tasks = kernel.axes.iter().map(|axis| axis.tiles()).product::<usize>()
            / kernel.turns
            * kernel.owners;
        kernel.steps.iter_mut().for_each(|step| self.step(step));
    }

    fn step(&self, step: &mut Step) {
        step.ranges.iter_mut().for_each(|range| self.range(range));
        self.nests(&mut step.clear);
        match &mut step.work {
            Work::Nests(nests) => self.nests(nests),
            Work::Gemm(gemm) => self.gemm(gemm),
            Work::Scan { input, output, .. } => _ = [self.access(input), self.access(output)],
            Work::Check(..) => {}
        }
    }

    fn gemm(&self, gemm: &mut Gemm) {
        self.access(&mut gemm.output);
        for matrix in &mut gemm.matrices {
            self.access(&mut matrix.access);
            matrix.packing.iter_mut().for_each(|packing| self.nests(&mut packing.nests));
        }
        if let Some(steps) = gemm.uneven_steps.as_mut().filter(|_| self.growth != 0) {
            let strides = &gemm.matrices[0].access.strides;
            *steps = gemm.blocking.depth.steps(strides, &gemm.blocking.lengths);
        }
    }

    fn nests(&self, nests: &mut [Nest]) {
        for Nest { accesses, steps, rows, lanes, .. } in nests {
            for (access, [down, along, _]) in accesses.iter_mut().zip(steps) {
                if self.access(access) {
                    (*down, *along) = (rows.stride(&access.strides), lanes.stride(&access.strides));
                }
            }
        }
    }

    /// Gives whether its strides may have changed.
    fn access(&self, access: &mut Access) -> bool {
        let buffer = access.buffer.map(|buffer| &self.buffers[buffer]);
        let is_scaled = self.growth != 0 && buffer.is_some_and(|buffer| buffer.has_scaled_strides);
        if is_scaled {
            access.find_strides(access.strides.len(), buffer);
        }
        if is_scaled || access.positions.iter().flatten().any(|position| position.shift.is_some()) {
            access.find_offset(buffer, self.arguments);
        }
        is_scaled
    }
}

impl Access {
    /// In a nest of this many variables.
    pub(crate) fn new(
        buffer: Option<(usize, &Buffer)>,
        positions: Vec<Option<Affine>>,
        vars: usize,
        arguments: &[i64],
    ) -> Self {
        let (strides, shifts) = Default::default();
        let mut access =
            Self { buffer: buffer.map(|own| own.0), offset: 0, strides, shifts, positions };
        access.find_strides(vars, buffer.map(|own| own.1));
        access.find_offset(buffer.map(|own| own.1), arguments);
        access
    }

    /// How many bytes it is after another access to its `buffer`, if that is the same at every
    /// point and in every call.
    pub(crate) fn distance(&self, other: &Self, buffer: &Buffer) -> Option<i64> {
        let mut pairs = self.positions.iter().zip(&other.positions).enumerate();
        let is_fixed = pairs.all(|(axis, pair)| {
            let (Some(own), Some(other)) = pair else { return false };
            let is_scaled =
                buffer.has_scaled_strides && buffer.counted.iter().any(|inner| inner > axis);
            (&own.terms, own.shift) == (&other.terms, other.shift)
                && (own.offset == other.offset || !is_scaled)
        });
        (self.buffer == other.buffer && is_fixed).then(|| self.offset.wrapping_sub(other.offset))
    }

    /// Each affine position, with the stride of its axis.
    fn terms(&self, buffer: Option<&Buffer>) -> impl Iterator<Item = (&Affine, i64)> {
        let stride = move |axis: usize| buffer.map_or(1, |buffer| buffer.strides[axis]);
        self.positions
            .iter()
            .enumerate()
            .filter_map(move |(axis, own)| Some((own.as_ref()?, stride(axis))))
    }

    fn find_strides(&mut self, vars: usize, buffer: Option<&Buffer>) {
        let mut pattern = AccessPattern::fixed(vars, 0);
        self.terms(buffer).for_each(|(position, stride)| pattern.add(position, stride));
        let shifts = self.terms(buffer).filter_map(|(position, stride)| {
            position.shift.map(|shift| (shift.parameter, shift.step.wrapping_mul(stride)))
        });
        (self.strides, self.shifts) = (pattern.strides, shifts.collect());
    }

    fn find_offset(&mut self, buffer: Option<&Buffer>, arguments: &[i64]) {
        let moves = self
            .terms(buffer)
            .map(|(position, stride)| position.origin(arguments).wrapping_mul(stride));
        self.offset = moves.fold(0, i64::wrapping_add);
    }
}
