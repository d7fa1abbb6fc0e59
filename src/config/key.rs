//! The path of a setting.

use std::fmt;

/// A path such as `targets.0.url`. The default is the root.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<Step>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Name(String),
    Index(usize),
}

impl Key {
    pub fn child(&self, name: &str) -> Self {
        self.join(Step::Name(name.to_owned()))
    }

    pub fn item(&self, index: usize) -> Self {
        self.join(Step::Index(index))
    }

    pub fn join(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// This key, its parent and so on, without the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).rev().map(|length| Self(self.0[..length].to_vec()))
    }

    /// In the `config` crate's syntax: `targets[0].url`.
    pub fn to_expression(&self) -> String {
        let steps = self.0.iter().map(|step| match step {
            Step::Name(name) => format!(".{name}"),
            Step::Index(index) => format!("[{index}]"),
        });
        steps.collect::<String>().trim_start_matches('.').to_owned()
    }
}

/// For messages. A typo such as `api-key=abc` makes a secret part of a name, so a name is cut off at its first
/// unusual character.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            if position > 0 {
                formatter.write_str(".")?;
            }
            match step {
                Step::Index(index) => write!(formatter, "{index}")?,
                Step::Name(name) => {
                    match name.split_once(|c: char| !c.is_alphanumeric() && !"._-".contains(c)) {
                        Some((start, _)) => write!(formatter, "{start}...")?,
                        None => formatter.write_str(name)?,
                    }
                }
            }
        }
        Ok(())
    }
}
