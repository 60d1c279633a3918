//! A plan for a block with loops, and the walk through it that every device shares.

use indicial_ir::ElementType;
use smallvec::SmallVec;

use crate::Error;
use crate::graph::{Affine, Cause, Sizes};

pub struct Routine<P> {
    /// They are numbered after the call's operands.
    pub buffers: Vec<Buffer>,
    /// The buffer of each result.
    pub results: Vec<usize>,
    pub parts: Vec<Part>,
    /// The back end's program for each segment, and its parameters as functions of the counters.
    pub segments: Vec<(P, Vec<Affine>)>,
}

/// A local that several segments use.
pub struct Buffer {
    pub name: String,
    pub element: ElementType,
    pub shape: Sizes,
    /// In elements. Only a tile may have gaps, between long rows.
    pub strides: SmallVec<[isize; 6]>,
    /// The bytes before its first element, which align the first that a loop visits in each row.
    pub lead: usize,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It is row-major, and every element is written before any is read.
    Result,
    Shared,
    /// Each worker has its own, which holds one tile.
    Tile,
}

pub enum Part {
    Segment(usize),
    Loop(Loop),
    Tiles(Tiles),
}

/// Counter 0 is the start of a tile, and each loop has the one after that of the loop round it.
pub struct Loop {
    pub name: String,
    /// The index is `first` plus the counter, which is below `count`.
    pub first: i64,
    pub count: usize,
    /// The counter's first value, and the one after its last.
    pub limits: [Limit; 2],
    pub descends: bool,
    pub body: Vec<Part>,
}

pub enum Limit {
    /// Of the outer counters.
    Affine(Affine),
    /// The integer in this buffer, plus `past`, is a value of the index, and must be in `0..=size`.
    Stored { buffer: usize, past: i128, size: usize },
}

/// Parts that run for one tile of an axis after another, in any order and on any thread.
pub struct Tiles {
    pub name: String,
    pub extent: usize,
    pub length: usize,
    pub workers: usize,
    /// The operands and shared buffers that the parts see from the start of their tile, each with
    /// its stride in bytes along the axis.
    pub views: Vec<(usize, i64)>,
    /// For a whole tile, and for a last one that is shorter.
    pub bodies: [Vec<Part>; 2],
}

/// What a device does with the parts of a routine.
pub trait Executor<P> {
    type Error;

    fn error(error: Error) -> Self::Error;

    fn run(&mut self, program: &P, arguments: &[i64]) -> Result<(), Self::Error>;

    /// The integer in a buffer that has no axes.
    fn read(&mut self, buffer: usize) -> Result<i128, Self::Error>;

    /// Calls [`Routine::run_tile`] for each.
    fn share(&mut self, tiles: &Tiles) -> Result<(), Self::Error>;
}

impl Buffer {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        let spans =
            self.shape.iter().zip(&self.strides).map(|(&size, &stride)| size * stride as usize);
        self.lead + self.elements().min(1) * spans.fold(1, usize::max) * self.element.bytes()
    }
}

impl Tiles {
    pub fn count(&self) -> usize {
        self.extent.div_ceil(self.length)
    }
}

/// Where a walk is.
struct Walk<'a, P, E> {
    routine: &'a Routine<P>,
    executor: &'a mut E,
    counters: SmallVec<[i64; 4]>,
    /// The loops that are open.
    loops: SmallVec<[&'a Loop; 3]>,
    arguments: Vec<i64>,
}

fn most_workers(parts: &[Part]) -> usize {
    let each = parts.iter().map(|part| match part {
        Part::Segment(_) => 0,
        Part::Loop(own) => most_workers(&own.body),
        Part::Tiles(own) => own.workers,
    });
    each.fold(0, usize::max)
}

impl<P> Routine<P> {
    /// How many copies there are of each buffer that holds a tile.
    pub fn workers(&self) -> usize {
        most_workers(&self.parts)
    }

    pub fn run<E: Executor<P>>(&self, executor: &mut E) -> Result<(), E::Error> {
        self.walk(&self.parts, 0, executor)
    }

    pub fn run_tile<E: Executor<P>>(
        &self,
        tiles: &Tiles,
        number: usize,
        executor: &mut E,
    ) -> Result<(), E::Error> {
        let start = number * tiles.length;
        self.walk(&tiles.bodies[usize::from(start + tiles.length > tiles.extent)], start, executor)
    }

    fn walk<'a, E: Executor<P>>(
        &'a self,
        parts: &'a [Part],
        start: usize,
        executor: &'a mut E,
    ) -> Result<(), E::Error> {
        let (counters, loops) = (smallvec::smallvec![start as i64], SmallVec::new());
        Walk { routine: self, executor, counters, loops, arguments: Vec::new() }.parts(parts)
    }
}

impl<'a, P, E: Executor<P>> Walk<'a, P, E> {
    #[inline]
    fn parts(&mut self, parts: &'a [Part]) -> Result<(), E::Error> {
        parts.iter().try_for_each(|part| match part {
            Part::Segment(number) => {
                let (program, parameters) = &self.routine.segments[*number];
                self.arguments.clear();
                self.arguments.extend(parameters.iter().map(|own| own.at(&self.counters)));
                self.executor.run(program, &self.arguments)
            }
            Part::Loop(own) => self.repeat(own),
            Part::Tiles(tiles) => self.executor.share(tiles),
        })
    }

    fn repeat(&mut self, own: &'a Loop) -> Result<(), E::Error> {
        let (start, end) = (self.limit(own, 0)?, self.limit(own, 1)?);
        // Every address in the body relies on this.
        assert!(
            start >= end || start >= 0 && end <= own.count as i64,
            "a counter leaves its range"
        );
        let counter = self.counters.len();
        self.counters.push(0);
        self.loops.push(own);
        for step in start..end {
            self.counters[counter] = if own.descends { end - 1 - (step - start) } else { step };
            self.parts(&own.body)?;
        }
        self.counters.pop();
        self.loops.pop();
        Ok(())
    }

    fn limit(&mut self, own: &Loop, side: usize) -> Result<i64, E::Error> {
        let (written, past, size) = match own.limits[side] {
            Limit::Affine(ref affine) => return Ok(affine.at(&self.counters)),
            Limit::Stored { buffer, past, size } => (self.executor.read(buffer)?, past, size),
        };
        if (0..=size as i128).contains(&(written + past)) {
            return Ok((written + past) as i64 - own.first);
        }
        let steps = self.loops.iter().zip(&self.counters[1..]);
        let point: Vec<_> = steps
            .map(|(outer, counter)| (outer.name.clone(), (outer.first + counter).into()))
            .collect();
        let cause = Cause::Bound { index: own.name.clone(), size };
        Err(E::error(Error::new(cause.message(&point, written))))
    }
}
