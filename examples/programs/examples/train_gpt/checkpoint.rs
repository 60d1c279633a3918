//! All that training needs to go on, in a folder `step-N` of three safetensors files.
//!
//! `model` and `adamw` are as their `save` writes them. `run` has `losses`, with one for each step,
//! and a `u64` under the name of each setting that a later run must share.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicial::optim::AdamW;
use indicial::{AnyTensor, Device, Dyn, Tensor, Weights};

use crate::model::Gpt;

const MODEL: &str = "model.safetensors";
const OPTIMISER: &str = "adamw.safetensors";
const RUN: &str = "run.safetensors";

pub struct Training<D: Device> {
    pub gpt: Gpt<D>,
    pub adam: AdamW,
    pub losses: Vec<f32>,
    pub settings: Vec<(&'static str, u64)>,
    /// The folder of checkpoints.
    pub folder: PathBuf,
}

fn latest(folder: &Path) -> Option<PathBuf> {
    let paths = fs::read_dir(folder).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let step =
        |path: &Path| path.file_name()?.to_str()?.strip_prefix("step-")?.parse::<usize>().ok();
    paths.filter_map(|path| Some((step(&path)?, path))).max().map(|own| own.1)
}

impl<D: Device> Training<D> {
    /// Takes up the latest checkpoint, if there is one.
    pub fn resume(&mut self) -> Result<()> {
        let Some(from) = latest(&self.folder) else { return Ok(()) };
        let mut load = || {
            let run = Weights::open(from.join(RUN))?;
            for &(name, value) in &self.settings {
                let stored = run.get::<(), u64>(name)?.item();
                ensure!(stored == value || name != "text", "it was trained on another text");
                ensure!(stored == value, "it was trained with `--{name} {stored}`");
            }
            self.gpt.load(&Weights::open(from.join(MODEL))?)?;
            self.adam.load(&Weights::open(from.join(OPTIMISER))?)?;
            self.losses = run.get::<(Dyn,), f32>("losses")?.to_vec();
            Ok(())
        };
        load().with_context(|| {
            format!("cannot resume from `{}`; another `--out` starts afresh", from.display())
        })
    }

    /// The last checkpoint is removed only once this one is whole.
    pub fn save(&self) -> Result<PathBuf> {
        let (last, to) =
            (latest(&self.folder), self.folder.join(format!("step-{}", self.losses.len())));
        let write = || -> Result<()> {
            let staging = tempfile::tempdir_in(&self.folder)?;
            self.gpt.save(staging.path().join(MODEL))?;
            self.adam.save(staging.path().join(OPTIMISER))?;
            let losses = AnyTensor::from(Tensor::<(Dyn,)>::from_vec(
                [self.losses.len()],
                self.losses.clone(),
            )?);
            let settings = self
                .settings
                .iter()
                .map(|&(name, value)| (name, Tensor::<(), _>::full([], value).into()));
            Weights::save(staging.path().join(RUN), settings.chain([("losses", losses)]))?;
            fs::rename(staging.path(), &to)?;
            if let Some(last) = last {
                [MODEL, OPTIMISER, RUN]
                    .iter()
                    .try_for_each(|file| fs::remove_file(last.join(file)))?;
                // It stays if the user has put something else in it.
                let _ = fs::remove_dir(last);
            }
            Ok(())
        };
        write().with_context(|| format!("cannot save `{}`", to.display())).map(|()| to)
    }
}
