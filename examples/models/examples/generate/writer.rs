//! Chooses token after token, and prints each as it comes.

use std::io::{self, Write};

use anyhow::{Context, Error, Result, ensure};
use fastrand::Rng;
use indicatif::ProgressBar;
use indicial::Device;
use indicial_models::choose;
use tokenizers::Tokenizer;

use crate::Arguments;
use crate::model::Model;

pub struct Writer<'a, D: Device> {
    arguments: &'a Arguments,
    tokenizer: &'a Tokenizer,
    model: Model<D>,
    random: Rng,
}

impl<'a, D: Device> Writer<'a, D> {
    pub fn new(arguments: &'a Arguments, tokenizer: &'a Tokenizer, model: Model<D>) -> Self {
        Self {
            arguments,
            tokenizer,
            model,
            random: arguments.seed.map_or_else(Rng::new, Rng::with_seed),
        }
    }

    fn encode(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<u32>> {
        let encoded =
            self.tokenizer.encode(text, adds_special_tokens).map_err(Error::from_boxed)?;
        if encoded.is_empty() {
            return Ok(vec![
                self.model.start.context("this model cannot start from an empty text")?,
            ]);
        }
        Ok(encoded.get_ids().to_vec())
    }

    pub fn continue_text(&mut self, prompt: &str) -> Result<()> {
        let ids = self.encode(prompt, self.model.adds_special_tokens())?;
        let (tokens, context) = (self.arguments.tokens.unwrap_or(40), self.model.context);
        ensure!(
            ids.len().saturating_add(tokens) <= context,
            "the prompt has {} tokens and `--tokens` is {tokens}, but the model holds {context} in all",
            ids.len()
        );
        self.write(Some(prompt), ids, tokens).map(drop)
    }

    /// The `conversation` is as the model's template gives it.
    pub fn reply(&mut self, conversation: &str) -> Result<String> {
        let (ids, context) = (self.encode(conversation, false)?, self.model.context);
        ensure!(
            ids.len() < context,
            "the conversation has {} tokens, but the model holds {context}",
            ids.len()
        );
        let tokens = self.arguments.tokens.unwrap_or(512).min(context - ids.len());
        let reply = self.write(None, ids, tokens)?;
        self.tokenizer.decode(&reply, true).map_err(Error::from_boxed)
    }

    /// Prints any `prompt` and at most so many `tokens` after `ids`, and gives those.
    fn write(
        &mut self,
        prompt: Option<&str>,
        mut ids: Vec<u32>,
        tokens: usize,
    ) -> Result<Vec<u32>> {
        let (Arguments { json, top_k, temperature, .. }, start) = (self.arguments, ids.len());
        // A character may span tokens, so the decoder holds bytes back until it is whole.
        let (mut decoder, mut out) = (self.tokenizer.decode_stream(true), io::stdout().lock());
        let progress = if *json { ProgressBar::new(tokens as u64) } else { ProgressBar::hidden() };
        if let Some(prompt) = prompt.filter(|_| !json) {
            write!(out, "{prompt}")?;
            // Some tokenizers drop the space before a text's first word.
            ids.iter().try_for_each(|&id| decoder.step(id).map(drop)).map_err(Error::from_boxed)?;
        }
        while ids.len() - start < tokens
            && !ids[start..].last().is_some_and(|id| self.model.ends.contains(id))
        {
            let scores = self.model.scores(&ids)?;
            let id = match top_k {
                Some(k) => choose::top_k(&scores, *k, *temperature, self.random.f32()),
                None => choose::greedy(&scores),
            };
            if !json && let Some(text) = decoder.step(id).map_err(Error::from_boxed)? {
                write!(out, "{text}")?;
                out.flush()?;
            }
            progress.inc(1);
            ids.push(id);
        }
        progress.finish_and_clear();
        let new = ids.split_off(start);
        if *json { writeln!(out, "{new:?}") } else { writeln!(out) }?;
        Ok(new)
    }
}
