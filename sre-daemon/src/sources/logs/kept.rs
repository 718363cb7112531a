//! The patterns of past incidents, in a file for each.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sre_model::LogPattern;

use super::clean::CleanLine;

pub struct KeptPatterns {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum PatternFile {
    /// As the second release wrote it, with the secrets that it let through.
    Unclean(Vec<LogPattern>),
    Clean {
        patterns: Vec<LogPattern>,
    },
}

impl PatternFile {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    fn into_patterns(self) -> Vec<LogPattern> {
        let cleaned = |it: LogPattern| LogPattern {
            pattern: CleanLine::of([&*it.pattern]).words().join(" "),
            ..it
        };
        match self {
            Self::Unclean(patterns) => patterns.into_iter().map(cleaned).collect(),
            Self::Clean { patterns } => patterns,
        }
    }
}

impl KeptPatterns {
    pub fn in_data_dir(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("logs"),
        }
    }

    pub fn read(&self, incident: u64) -> Vec<LogPattern> {
        PatternFile::read(&self.file_of(incident)).map_or_else(Vec::new, PatternFile::into_patterns)
    }

    pub fn write(&self, incident: u64, patterns: Vec<LogPattern>) -> anyhow::Result<()> {
        self.replace(&self.file_of(incident), patterns)
    }

    /// One that can't be rewritten, as on a full disk, is still cleaned at each reading.
    pub fn clean_old_files(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Some(file @ PatternFile::Unclean(_)) = PatternFile::read(&entry.path()) {
                self.replace(&entry.path(), file.into_patterns()).ok();
            }
        }
    }

    fn replace(&self, path: &Path, patterns: Vec<LogPattern>) -> anyhow::Result<()> {
        (fs::DirBuilder::new().recursive(true).mode(0o700)).create(&self.folder)?;
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fs::write(&file, serde_json::to_vec(&PatternFile::Clean { patterns })?)?;
        file.persist(path)?;
        Ok(())
    }

    fn file_of(&self, incident: u64) -> PathBuf {
        self.folder.join(format!("{incident}.json"))
    }
}
