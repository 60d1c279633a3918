//! A decoder in the shape of Llama, such as `HuggingFaceTB/SmolLM2-135M-Instruct`, with its matrices
//! in 32, 16, 8 or 4 bits.

mod config;
mod load;
mod matrix;

use indicial::{Cpu, Device, Dyn, Error, Tensor, formula, tensor, try_tensor};

pub use self::config::{Config, Tokens};
pub use self::matrix::Format;
use self::matrix::{Matrix, Rows};
use crate::layers::attend;

/// The most tokens that go through the layers at once, which bounds the memory between those.
const BATCH: usize = 256;

formula! {
    fn rms_norm[m](x[m], gain[m], eps) -> [m] {
        x[m] * rsqrt(mean[n](square(x[n])) + eps) * gain[m]
    }

    /// Turns a pair of features by an angle, given its cosine and its sine.
    fn rotate[c](x[c], turn[c]) -> [c] {
        x[c] * turn[0] + if c == 0 { -x[1] } else { x[0] } * turn[1]
    }
}

/// Why a model could not be loaded.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

type Hidden<D> = Rows<f32, D>;
type Gain<D> = Tensor<(Dyn,), f32, D>;
type Planes<D> = Tensor<(Dyn, Dyn, Dyn), f32, D>;

/// The language model, with its weights on a device.
///
/// ```no_run
/// use indicial::{Cpu, Weights};
/// use indicial_models::llama::{Format, Llama};
/// use indicial_models::choose;
///
/// let config = serde_json::from_slice(&std::fs::read("config.json")?)?;
/// let model = Llama::load(config, &Weights::open("model.safetensors")?, Format::Q4, &Cpu)?;
/// let mut cache = model.cache();
/// let first = choose::greedy(&model.read(&[504, 1296, 3995], &mut cache)?); // "The three largest"
/// let second = choose::greedy(&model.read(&[first], &mut cache)?);
/// # Ok::<(), indicial_models::llama::LoadError>(())
/// ```
pub struct Llama<D: Device = Cpu> {
    config: Config,
    frequencies: Vec<f64>,
    word: Matrix<D>,
    layers: Vec<Layer<D>>,
    norm: Gain<D>,
    /// Unless `word` scores the tokens too.
    scores: Option<Matrix<D>>,
}

struct Layer<D> {
    attention_norm: Gain<D>,
    qkv: Matrix<D>,
    output: Matrix<D>,
    mlp_norm: Gain<D>,
    gate_and_up: Matrix<D>,
    down: Matrix<D>,
}

/// The keys and values of the tokens that a model has read. It grows as it needs to.
pub struct Cache<D = Cpu> {
    length: usize,
    layers: Vec<[Planes<D>; 2]>,
}

impl<D> Cache<D> {
    /// Forgets all but the first tokens.
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<D: Device> Llama<D> {
    /// Its sizes and settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The cache of an empty text.
    pub fn cache(&self) -> Cache<D> {
        Cache { length: 0, layers: Vec::new() }
    }

    /// Adds tokens to the text in `cache`, and scores the token after them.
    ///
    /// # Errors
    ///
    /// If `ids` is empty or has an unknown id, or the device cannot hold the cache.
    pub fn read(&self, ids: &[u32], cache: &mut Cache<D>) -> Result<Tensor<(Dyn,), f32, D>, Error> {
        let (earlier, last) = ids.split_at(ids.len().saturating_sub(1) / BATCH * BATCH);
        earlier.chunks(BATCH).try_for_each(|ids| self.hidden(ids, cache).map(drop))?;
        let x = self.hidden(last, cache)?;
        let scores = self.scores(&try_tensor!(<t = {1}> [t, m] = x[-1, m])?);
        try_tensor!([v] = scores[0, v])
    }

    /// For each token of a text but the first, minus the logarithm of the probability that it had.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn surprises(&self, ids: &[u32]) -> Result<Vec<f32>, Error> {
        let (mut cache, mut all) = (self.cache(), Vec::new());
        for next in ids.get(1..).unwrap_or_default().chunks(BATCH) {
            let scores = self.scores(&self.hidden(&ids[all.len()..][..next.len()], &mut cache)?);
            all.extend(
                try_tensor!([t] = logsumexp[v](scores[t, v]) - scores[t, next[t]])?.to_vec(),
            );
        }
        Ok(all)
    }

    fn scores(&self, x: &Hidden<D>) -> Hidden<D> {
        self.scores.as_ref().unwrap_or(&self.word).times(&self.normalised(x, &self.norm))
    }

    fn normalised(&self, x: &Hidden<D>, gain: &Gain<D>) -> Hidden<D> {
        tensor!([t, m] = rms_norm![m](x[t, m], gain[m], {self.config.epsilon()}))
    }

    fn hidden(&self, ids: &[u32], cache: &mut Cache<D>) -> Result<Hidden<D>, Error> {
        let (mut x, past) = (self.word.rows(ids)?, cache.length);
        self.make_room(cache, past + ids.len())?;
        let (frequencies, positions) =
            (&self.frequencies, (past..past + ids.len()).collect::<Vec<_>>());
        let turns = tensor! {
            let angle[t, f] = positions[t] as f64 * frequencies[f];
            [t, c, f] = cat[c](cos(angle[t, f]), sin(angle[t, f])) as f32
        };
        let turns = turns.try_to_device(x.device())?;
        for (layer, memory) in self.layers.iter().zip(&mut cache.layers) {
            let qkv = layer.qkv.times(&self.normalised(&x, &layer.attention_norm));
            let heard = layer.output.times(&self.attend(&qkv, &turns, memory, past));
            tensor!(x[t, m] += heard[t, m];);

            let both = layer.gate_and_up.times(&self.normalised(&x, &layer.mlp_norm));
            let width = self.config.intermediate_size.get();
            let thought = layer
                .down
                .times(&tensor!(<f = {width}> [t, f] = silu(both[t, (0, f)]) * both[t, (1, f)]));
            tensor!(x[t, m] += thought[t, m];);
        }
        cache.length += ids.len();
        Ok(x)
    }

    /// `qkv` has the heads of the queries, of the keys and of the values. Each key serves a group of queries.
    fn attend(
        &self,
        qkv: &Hidden<D>,
        turns: &Planes<D>,
        [keys, values]: &mut [Planes<D>; 2],
        past: usize,
    ) -> Hidden<D> {
        let [shared, _, head] = keys.shape();
        let (queries, seen) = (self.config.num_attention_heads.get(), past + qkv.shape()[0]);
        let q = tensor! {
            <h = {queries}, k = {shared}, c = 2, d = {head}>
            keys[k, t + {past}, (c, f)] = rotate![c](qkv[t, (k, c, f) + {queries * head}], turns[t, c, f]);
            values[k, t + {past}, d] = qkv[t, (k, d) + {(queries + shared) * head}];
            [h, t, (c, f)] = rotate![c](qkv[t, (h, c, f) + 0], turns[t, c, f])
        };
        tensor! {
            <j = {seen}>
            [t, (k, u, e)] = attend![j, d](
                q[(k, u), t, d], keys[k, j + 0, d], values[k, j + 0, e], j <= len(j) - len(t) + t
            )
        }
    }

    fn make_room(&self, cache: &mut Cache<D>, length: usize) -> Result<(), Error> {
        let shape =
            [self.config.key_heads(), length.next_power_of_two().max(BATCH), self.config.head()];
        let empty = || Planes::try_zeros_on(self.norm.device(), shape);
        while cache.layers.len() < self.layers.len() {
            cache.layers.push([empty()?, empty()?]);
        }
        for old in cache.layers.iter_mut().flatten().filter(|own| own.shape()[1] < length) {
            let mut new = empty()?;
            tensor!(new[k, j + 0, d] = old[k, j, d];);
            *old = new;
        }
        Ok(())
    }
}
