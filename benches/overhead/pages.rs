//! The pages that the mock server gives, made from a recording.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::mocks::Pages;

const MODEL_LABEL: &str = "model_name=\"";

#[derive(Clone)]
pub struct Recorded(Vec<Arc<str>>);

impl Recorded {
    pub fn read(recording: &Path) -> io::Result<Self> {
        let entries = recording.join("scrapes").read_dir()?;
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.sort();
        let pages = files.iter().map(|file| std::fs::read_to_string(file).map(Arc::from));
        let pages: Vec<_> = pages.collect::<io::Result<_>>()?;
        if pages.is_empty() { Err(io::Error::other("the recording has no scrapes")) } else { Ok(Self(pages)) }
    }

    pub fn mean_bytes(&self) -> usize {
        self.0.iter().map(|page| page.len()).sum::<usize>() / self.0.len()
    }

    /// Over and over; each new round looks like a restart of the server.
    pub fn replay(self) -> Pages {
        Arc::new(move |nth| self.0[nth % self.0.len()].clone())
    }

    /// A server that has no work.
    pub fn first_only(&self) -> Self {
        Self(self.0[..1].to_vec())
    }

    /// A server whose stats are off.
    pub fn runtime_only(&self) -> Self {
        let lines = self.0[0].lines().filter(|line| !line.contains("vllm"));
        Self(vec![lines.flat_map(|line| [line, "\n"]).collect::<String>().into()])
    }

    /// The same traffic for each of so many models.
    pub fn times(&self, models: usize) -> Self {
        let multiply = |line: &str| match line.contains(MODEL_LABEL) {
            true => (0..models).map(|model| renamed(line, model) + "\n").collect(),
            false => format!("{line}\n"),
        };
        Self(self.0.iter().map(|page| page.lines().map(multiply).collect::<String>().into()).collect())
    }

    /// At every third restart, the model has a name never seen before.
    pub fn replay_with_new_models(self) -> Pages {
        Arc::new(move |nth| renamed(&self.0[nth % self.0.len()], nth / self.0.len() / 3).into())
    }
}

fn renamed(text: &str, model: usize) -> String {
    text.replace(MODEL_LABEL, &format!("{MODEL_LABEL}{model}-"))
}
