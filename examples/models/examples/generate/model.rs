//! Finds the model that the arguments name, and gives either kind one interface.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use indicial::{Device, Dyn, Tensor, Weights};
use indicial_models::gpt2::{self, Gpt2};
use indicial_models::llama::{self, Format, Llama, Tokens};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

use crate::Arguments;
use crate::hub::Repository;

const CONFIG: &str = "config.json";
const GENERATION: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const WEIGHTS: &str = "model.safetensors";
const SHARDS: &str = "model.safetensors.index.json";

const DISTILGPT2: Repository =
    Repository { owner: "distilbert", name: "distilgpt2", files: &[TOKENIZER, WEIGHTS] };
const SMOLLM2: Repository = Repository {
    owner: "HuggingFaceTB",
    name: "SmolLM2-135M-Instruct",
    files: &[CONFIG, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS],
};

pub struct Folder {
    pub path: PathBuf,
    is_llama: bool,
}

#[derive(Deserialize)]
struct Kind {
    model_type: Option<String>,
}

#[derive(Deserialize)]
struct Generation {
    eos_token_id: Option<Tokens>,
}

pub struct Model<D: Device> {
    decoder: Decoder<D>,
    /// The tokens in its cache.
    text: Vec<u32>,
    pub context: usize,
    pub start: Option<u32>,
    pub ends: Vec<u32>,
}

enum Decoder<D: Device> {
    Gpt2(Box<Gpt2<D>>, gpt2::Cache<D>),
    Llama(Box<Llama<D>>, llama::Cache<D>),
}

impl Folder {
    /// A folder that happens to be called `smollm2` comes before the download.
    pub fn find(arguments: &Arguments) -> Result<Self> {
        let local = arguments.model.as_deref();
        if local.is_some_and(|name| name == Path::new("smollm2") && !name.is_dir()) {
            return Ok(Self { path: SMOLLM2.folder(None)?, is_llama: true });
        }
        let given = local.map(|path| Self { path: path.to_owned(), is_llama: true });
        let kind = given.as_ref().map(|folder| folder.json::<Kind>(CONFIG)).transpose()?.flatten();
        if let Some(folder) =
            given.filter(|_| kind.and_then(|own| own.model_type).is_some_and(|own| own != "gpt2"))
        {
            let has_shards = folder.weights().ends_with(SHARDS);
            let files: &[_] = if has_shards { &[TOKENIZER] } else { &[TOKENIZER, WEIGHTS] };
            return Repository { files, ..SMOLLM2 }.folder(local).map(|_| folder);
        }
        ensure!(
            !arguments.chat && arguments.weights == Format::F32,
            "`--chat` and `--weights` need a Llama, such as `--model smollm2` or a folder with its `{CONFIG}`"
        );
        Ok(Self { path: DISTILGPT2.folder(local)?, is_llama: false })
    }

    /// Nothing if the folder has no such file.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let path = self.path.join(name);
        let text = path.is_file().then(|| fs::read_to_string(&path)).transpose();
        text.with_context(|| format!("cannot read `{}`", path.display()))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value =
            self.text(name)?.map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')));
        value
            .transpose()
            .with_context(|| format!("cannot read `{}`", self.path.join(name).display()))
    }

    fn weights(&self) -> PathBuf {
        let [whole, shards] = [WEIGHTS, SHARDS].map(|name| self.path.join(name));
        if shards.is_file() && !whole.is_file() { shards } else { whole }
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.path.join(TOKENIZER);
        let tokenizer = Tokenizer::from_file(&path).map_err(Error::from_boxed);
        tokenizer.with_context(|| format!("cannot read `{}`", path.display()))
    }

    pub fn load<D: Device>(&self, format: Format, device: &D) -> Result<Model<D>> {
        let (weights, text) = (Weights::open(self.weights())?, Vec::new());
        if !self.is_llama {
            let (model, end) = (Box::new(Gpt2::load(&weights, device)?), gpt2::END_OF_TEXT);
            let (cache, context) = (model.cache()?, gpt2::CONTEXT);
            return Ok(Model {
                decoder: Decoder::Gpt2(model, cache),
                text,
                context,
                start: Some(end),
                ends: vec![end],
            });
        }
        let config: llama::Config = self.json(CONFIG)?.context("the model's settings have gone")?;
        let (context, start, mut ends) =
            (config.context(), config.bos_token_id, config.end_tokens().to_vec());
        let more = self.json::<Generation>(GENERATION)?.and_then(|own| own.eos_token_id);
        ends.extend(more.iter().flat_map(Tokens::ids));
        let model =
            Box::new(Llama::load(config, &weights, format, device).map_err(Error::from_boxed)?);
        let cache = model.cache();
        Ok(Model { decoder: Decoder::Llama(model, cache), text, context, start, ends })
    }
}

impl<D: Device> Model<D> {
    /// GPT-2's tokenizer is to add no tokens of its own.
    pub fn adds_special_tokens(&self) -> bool {
        matches!(self.decoder, Decoder::Llama(..))
    }

    /// Scores the token after a text, which is not empty. It reads only what differs from the last.
    pub fn scores(&mut self, text: &[u32]) -> Result<Tensor<(Dyn,), f32, D>> {
        let same = self
            .text
            .iter()
            .zip(&text[..text.len() - 1])
            .take_while(|(old, new)| old == new)
            .count();
        self.text.truncate(same);
        self.text.extend(&text[same..]);
        Ok(match &mut self.decoder {
            Decoder::Gpt2(model, cache) => model.read(&text[same..], cache)?.try_into_dims()?,
            Decoder::Llama(model, cache) => {
                cache.truncate(same);
                model.read(&text[same..], cache)?
            }
        })
    }
}
