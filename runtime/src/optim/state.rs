//! What an optimiser remembers of each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::arguments::Input;
use crate::device::transfer;
use crate::error::Result;
use crate::parameters::{each_float, quoted};
use crate::site::Output;
use crate::{Error, Parameters};

/// `N` moments of each tensor, by its name.
pub(super) struct State<const N: usize> {
    keys: [&'static str; N],
    entries: BTreeMap<String, Entry<N>>,
}

struct Entry<const N: usize> {
    steps: i64,
    moments: [Output; N],
}

/// Takes a tensor, its gradient, its moments and the number of the step, which is 1 at first.
type Update<'f, const N: usize> =
    &'f dyn Fn(Input<'_>, Input<'_>, [Input<'_>; N], i64) -> Result<()>;

fn try_each<T, const N: usize>(make: impl FnMut(usize) -> Result<T>) -> Result<[T; N]> {
    let all: Vec<T> = (0..N).map(make).collect::<Result<_>>()?;
    Ok(all.try_into().unwrap_or_else(|_| unreachable!("there are as many")))
}

impl<const N: usize> State<N> {
    pub fn new(keys: [&'static str; N]) -> Self {
        Self { keys, entries: BTreeMap::new() }
    }

    pub fn step<P: Parameters>(
        &mut self,
        parameters: &mut P,
        gradients: &P,
        update: Update<'_, N>,
    ) -> Result<()> {
        let mut names = BTreeSet::new();
        each_float([], [&*parameters, gradients], &mut |name, [], [w, g]| match names
            .insert(name.to_owned())
        {
            true => self.check(name, &w, &g),
            false => Err(Error::new(format_args!("two tensors are named `{name}`"))),
        })?;
        if let Some(stray) = self.entries.keys().find(|name| !names.contains(*name)) {
            let stray = quoted(stray);
            return Err(Error::new(format_args!(
                "the optimiser has state for {stray}, which these parameters lack; each value needs its own optimiser"
            )));
        }
        each_float([parameters], [gradients], &mut |name, [w], [g]| {
            let entry = self.entry(name, &w)?;
            entry.steps = entry.steps.saturating_add(1);
            update(w, g, entry.moments.each_mut().map(Output::input_mut), entry.steps)
        })
    }

    fn check(&self, name: &str, w: &Input<'_>, g: &Input<'_>) -> Result<()> {
        if w.remote() != g.remote() {
            return Err(Error::new(format_args!(
                "{} and its gradient are on different devices",
                quoted(name)
            )));
        }
        let (wanted, shape) = (w.element().widened(), w.shape());
        let mut moments =
            self.entries.get(name).into_iter().flat_map(|entry| &entry.moments).map(Output::input);
        moments.find(|own| (own.element(), own.shape()) != (wanted, shape)).map_or(Ok(()), |own| {
            let (name, element, found) = (quoted(name), own.element(), own.shape());
            Err(Error::new(format_args!("the optimiser's state for {name} is {element} {found:?}, but it needs {wanted} {shape:?}")))
        })
    }

    /// On the device of `w`.
    fn entry(&mut self, name: &str, w: &Input<'_>) -> Result<&mut Entry<N>> {
        if !self.entries.contains_key(name) {
            let moments = try_each(|_| transfer::zeros_like(w, w.element().widened()))?;
            self.entries.insert(name.to_owned(), Entry { steps: 0, moments });
        }
        let entry = self.entries.get_mut(name).expect("it was just made");
        for moment in entry.moments.iter_mut().filter(|own| own.input().remote() != w.remote()) {
            *moment = transfer::copy_like(w, &moment.input())?;
        }
        Ok(entry)
    }
}

#[cfg(feature = "safetensors")]
mod stored {
    use std::path::Path;

    use super::*;
    use crate::element::with_element;
    use crate::parameters::dotted;
    use crate::{AnyTensor, Tensor, Weights};

    const STEP: &str = "step";

    impl<const N: usize> State<N> {
        pub fn save(&self, path: &Path) -> Result<()> {
            let mut all = Vec::new();
            for (name, Entry { steps, moments }) in &self.entries {
                all.push((dotted(name, STEP), Tensor::<(), i64>::full([], *steps).into()));
                for (key, moment) in self.keys.iter().zip(moments) {
                    all.push((
                        dotted(name, key),
                        AnyTensor::of(transfer::copy(None, &moment.input())?),
                    ));
                }
            }
            Weights::save(path, all)
        }

        pub fn load(&mut self, weights: &Weights) -> Result<()> {
            let mut entries = BTreeMap::new();
            for stored in weights.names() {
                let (name, key) = stored.rsplit_once('.').unwrap_or(("", stored));
                if key != STEP && !self.keys.contains(&key) {
                    return Err(Error::new(format_args!(
                        "`{stored}` is no part of this optimiser's state"
                    )));
                } else if !entries.contains_key(name) {
                    entries.insert(name.to_owned(), self.read(weights, name)?);
                }
            }
            self.entries = entries;
            Ok(())
        }

        fn read(&self, weights: &Weights, name: &str) -> Result<Entry<N>> {
            let key = dotted(name, STEP);
            let steps = weights.get::<(), i64>(&key)?.item();
            if steps < 0 {
                return Err(Error::new(format_args!("`{key}` counts steps, but it is {steps}")));
            }
            let moments = try_each(|n| {
                let key = dotted(name, self.keys[n]);
                let moment = weights.any(&key)?;
                if moment.shape().len() > indicial_ir::limits::RANK {
                    return Err(Error::new(format_args!(
                        "`{key}` has more axes than a tensor can"
                    )));
                }
                with_element!(moment.element_type(), T => transfer::copy(None, &Input::of_array(moment.array::<T>())))
            })?;
            Ok(Entry { steps, moments })
        }
    }
}

impl<const N: usize> fmt::Debug for State<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("keys", &self.keys)
            .field("tensors", &self.entries.len())
            .finish()
    }
}
