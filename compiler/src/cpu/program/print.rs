//! A program as text. `b0` is a buffer, `m0` a microkernel and `%0` one of its values.

use std::fmt::{self, Display, Formatter};

use super::{Access, Body, Loop, Microkernel, Nest, Operation, Place, Program, Sink, Step, Work};
use crate::explain::list;

impl Display for Loop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", list(self.0.iter().rev().map(|var| format!("i{var}"))))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let positions = self.positions.iter().map(|position| match position {
            Some(affine) => affine.to_string(),
            None => "?".to_owned(),
        });
        match self.buffer {
            Some(buffer) => write!(f, "b{buffer}[{}]", list(positions)),
            None => f.write_str(&list(positions)),
        }
    }
}

impl Display for Nest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.body {
            Body::Microkernel(number) => write!(f, "m{number}")?,
            Body::Copy(_) => f.write_str("copy")?,
            Body::Fill(..) => f.write_str("fill")?,
        }
        write!(f, "({}), rows {}, lanes {}", list(&self.accesses), self.rows, self.lanes)
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.nests().try_for_each(|nest| writeln!(f, "  {nest}"))?;
        match &self.work {
            Work::Nests(_) => Ok(()),
            Work::Gemm(gemm) => {
                let ([a, b], blocking) = (&gemm.matrices, &gemm.blocking);
                let (rows, lanes, depth) = (&blocking.rows, &blocking.lanes, &blocking.depth);
                write!(f, "  m{}({}, {}, {})", gemm.microkernel, gemm.output, a.access, b.access)?;
                writeln!(f, ", rows {rows}, lanes {lanes}, depth {depth}")
            }
            Work::Scan { scan, input, output, .. } => {
                writeln!(f, "  {}({output}, {input})", scan.name())
            }
            Work::Check(_, [first, _]) => writeln!(f, "  check(b{first})"),
        }
    }
}

impl Display for Microkernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let values = |all: &[usize]| list(all.iter().map(|value| format!("%{value}")));
        for (number, instruction) in self.instructions.iter().enumerate() {
            let arguments = values(&instruction.arguments);
            write!(f, "  %{number}: {} = ", instruction.ty.element())?;
            match instruction.operation {
                Operation::Constant(constant) => writeln!(f, "constant {constant}"),
                Operation::Load(slot) => writeln!(f, "load slot {slot}"),
                Operation::LoadMoved(slot) => writeln!(f, "load slot {slot} at {arguments}"),
                Operation::LoadShort(slot, short) => {
                    writeln!(f, "load slot {slot}, from {} by {}", short.element, short.step)
                }
                Operation::LoadInterleaved(slot, own) => {
                    writeln!(f, "load word {} of {} from slot {slot}", own.place, own.words)
                }
                Operation::LookUp(slot) => writeln!(f, "look up {arguments} in slot {slot}"),
                Operation::Pick(slot, picks) => {
                    writeln!(f, "pick {:?} of slot {slot}", picks.offsets())
                }
                Operation::Splat(slot) => writeln!(f, "splat slot {slot}"),
                Operation::Count(slot) => writeln!(f, "count slot {slot}"),
                Operation::Apply(primitive) => writeln!(f, "{primitive}({arguments})"),
                Operation::Offset => writeln!(f, "offset({arguments})"),
                Operation::Gather(slot, ..) => writeln!(f, "gather slot {slot} at {arguments}"),
                Operation::Call(callee) => writeln!(f, "f{callee}({arguments})"),
            }?;
        }
        let results = values(&self.results);
        if self.turns() > 1 {
            writeln!(f, "  in {} turns:", self.turns())?;
        }
        match self.sink {
            Sink::Store => match self.narrowed {
                Some(element) => writeln!(f, "  store {results} as {element}"),
                None => writeln!(f, "  store {results}"),
            },
            Sink::Steps { .. } => {
                let carried = self
                    .carried
                    .iter()
                    .map(|own| format!(", and %{} becomes %{}", own.next, own.load));
                writeln!(f, "  store {results} at each step{}", carried.collect::<String>())
            }
            Sink::ReduceLanes(how) => writeln!(f, "  {} {results} along lanes", how.name()),
            Sink::ReduceRows(how) => writeln!(f, "  {} {results} down rows", how.name()),
            Sink::Scatter { offsets, .. } => writeln!(f, "  scatter {results} to %{offsets}"),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operand(number) => write!(f, "operand {number}"),
            Self::Result(number) => write!(f, "result {number}"),
            Self::Shared(offset) => write!(f, "temporary at {offset}"),
            Self::Slice { offset, .. } => write!(f, "slice at {offset}"),
            Self::Tile { offset, .. } => write!(f, "tile at {offset}"),
            Self::Packed(offset) => write!(f, "packed at {offset}"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (number, buffer) in self.buffers.iter().enumerate() {
            let shape = if buffer.counted.is_empty() { &buffer.held } else { &buffer.shape };
            writeln!(f, "b{number} = {}, {} {:?}", buffer.place, buffer.element, &shape[..])?;
        }
        for (number, kernel) in self.kernels.iter().enumerate() {
            let axes = kernel.axes.iter().map(|axis| format!("{} by {}", axis.range, axis.size));
            writeln!(f, "kernel {number}, tiles [{}]", list(axes))?;
            kernel.steps.iter().try_for_each(|step| step.fmt(f))?;
        }
        self.microkernels.iter().enumerate().try_for_each(|(n, code)| write!(f, "m{n}:\n{code}"))
    }
}
