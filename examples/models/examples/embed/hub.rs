//! Fetches the model into Hugging Face's cache.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};

use crate::encoder::FILES;

const OWNER: &str = "sentence-transformers";
const NAME: &str = "all-MiniLM-L6-v2";

/// Downloads the files that the cache lacks, and gives the folder that holds them.
pub fn download() -> Result<PathBuf> {
    let repository = HFClientSync::new()?.model(OWNER, NAME);
    let style = ProgressStyle::with_template("{msg:26} {wide_bar} {bytes}/{total_bytes}, {eta}")?;
    let mut folder = PathBuf::new();
    for file in FILES {
        let bar = ProgressBar::no_length().with_style(style.clone()).with_message(file);
        let path = repository.download_file().filename(file).progress(Bar(bar.clone())).send();
        bar.finish_and_clear();
        folder = path.with_context(|| {
            format!("cannot download `{file}` of {OWNER}/{NAME}; `--model DIR` reads a local copy")
        })?;
        folder.pop();
    }
    Ok(folder)
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                self.0.set_position(files.iter().map(|file| file.bytes_completed).sum());
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => {}
        }
    }
}
