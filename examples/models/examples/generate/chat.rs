//! A conversation, laid out by the model's own template.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use indicial::Device;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

use crate::model::{Folder, TOKENIZER_CONFIG};
use crate::writer::Writer;

/// Newer models have their template in a file of its own.
const TEMPLATE: &str = "chat_template.jinja";

pub struct Template {
    environment: Environment<'static>,
    source: String,
}

impl Template {
    pub fn read(folder: &Folder) -> Result<Self> {
        let settings: Value = folder.json(TOKENIZER_CONFIG)?.unwrap_or_default();
        let listed = &settings["chat_template"];
        let default =
            listed.as_array().and_then(|all| all.iter().find(|own| own["name"] == "default"));
        let listed = default.map_or(listed, |own| &own["template"]).as_str().map(str::to_owned);
        let source = folder.text(TEMPLATE)?.or(listed).with_context(|| {
            format!(
                "`{}` has no `{TEMPLATE}`, and no `chat_template` in `{TOKENIZER_CONFIG}`",
                folder.path.display()
            )
        })?;

        // As in Hugging Face's own environment.
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        for name in ["bos_token", "eos_token"] {
            let token = settings[name].get("content").unwrap_or(&settings[name]);
            environment.add_global(name, token.as_str().unwrap_or_default());
        }
        Ok(Self { environment, source })
    }

    fn render(&self, messages: &[minijinja::Value]) -> Result<String> {
        let text = self
            .environment
            .render_str(&self.source, context!(messages, add_generation_prompt => true));
        text.context("the model's chat template failed")
    }
}

/// Answers any `first` message, and then each line of standard input.
pub fn converse(
    template: &Template,
    first: Option<String>,
    writer: &mut Writer<'_, impl Device>,
) -> Result<()> {
    let typed = std::iter::from_fn(|| {
        if io::stdin().is_terminal() {
            eprint!("> ");
        }
        io::stdin().lines().next()
    });
    let mut messages = Vec::new();
    for line in first.map(Ok).into_iter().chain(typed) {
        let line = line.context("cannot read a message")?;
        let content = line.trim_start_matches('\u{feff}').trim();
        if !content.is_empty() {
            messages.push(context!(role => "user", content));
            let content = writer.reply(&template.render(&messages)?)?;
            messages.push(context!(role => "assistant", content));
        }
    }
    Ok(())
}
