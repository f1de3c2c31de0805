//! The folder that an export writes: a file for each kind of row, and a manifest that vouches for them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Content, CsvWriter};
use crate::domain::{Change, Definition, Entity, Erasure, Kinds, Merge, Removal, Scale};

const FORMAT: u32 = 2;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub exported_at: Timestamp,
    /// The last commit that the files reflect, and its token.
    pub position: i64,
    pub token: i64,
    pub scale: Option<Scale>,
    #[serde(default)]
    pub kinds: Kinds,
    pub rows: BTreeMap<Content, u64>,
    pub erasures: Vec<Erasure>,
    #[serde(default)]
    pub removals: Vec<Removal>,
    #[serde(default)]
    pub merges: Vec<Merge>,
    /// Scenarios and experiments.
    #[serde(default)]
    pub definitions: Vec<Definition>,
    /// Of every attribute that an item has ever had.
    #[serde(default)]
    pub attribute_names: Vec<String>,
    /// The totals of impressions, and who takes part in the running experiments.
    #[serde(default)]
    pub outcomes: serde_json::Value,
}

impl Manifest {
    pub const FILE: &str = "manifest.json";

    /// `None` for a folder that is no export.
    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            return Ok(None);
        }
        match serde_json::from_slice(&fs::read(path)?)? {
            manifest @ Self { format: 1..=FORMAT, .. } => Ok(Some(manifest)),
            Self { format, .. } => Err(io::Error::other(format!("a newer release wrote it (format {format})"))),
        }
    }

    /// Attributes go in JSON Lines, which keeps their types.
    pub fn file_of(content: Content) -> String {
        format!("{}.{}", content.name(), if content.entity().is_some() { "jsonl" } else { "csv" })
    }
}

/// An export being written. Nothing shows in its folder until [`Self::finish`].
pub struct ExportFolder {
    folder: PathBuf,
    draft: TempDir,
    ratings: CsvWriter<File>,
    interactions: CsvWriter<File>,
    trust: CsvWriter<File>,
    items: BufWriter<File>,
    users: BufWriter<File>,
    pub manifest: Manifest,
}

impl ExportFolder {
    /// Replaces an earlier export, but no one else's files.
    pub fn create(folder: &Path) -> io::Result<Self> {
        use Content::*;
        let rows = BTreeMap::from([Ratings, Interactions, Trust, Items, Users].map(|content| (content, 0)));
        if Manifest::read(folder)?.is_none()
            && let Some(file) = rows.keys().copied().map(Manifest::file_of).find(|file| folder.join(file).exists())
        {
            return Err(io::Error::other(format!("it holds a {file} that no export wrote")));
        }
        fs::create_dir_all(folder)?;
        let draft = TempDir::with_prefix_in(".draft-", folder)?;
        let file = |content| File::create(draft.path().join(Manifest::file_of(content)));
        Ok(Self {
            ratings: CsvWriter::new(file(Ratings)?, &["user", "item", "rating", "timestamp"])?,
            interactions: CsvWriter::new(
                file(Interactions)?,
                &["user", "item", "kind", "timestamp", "quantity", "value"],
            )?,
            trust: CsvWriter::new(file(Trust)?, &["truster", "trustee", "weight"])?,
            items: BufWriter::new(file(Items)?),
            users: BufWriter::new(file(Users)?),
            manifest: Manifest { format: FORMAT, rows, ..Manifest::default() },
            folder: folder.to_owned(),
            draft,
        })
    }

    /// Adds the row that `change` would create.
    pub fn add(&mut self, change: Change) -> io::Result<()> {
        let content = match change {
            Change::Rated(row) => {
                let cells = self.ratings.text(row.user.as_str())?.text(row.item.as_str())?;
                cells.value(row.value)?.optional(row.time)?.end_row()?;
                Content::Ratings
            }
            Change::Interacted(row) => {
                let cells = self.interactions.text(row.user.as_str())?.text(row.item.as_str())?;
                cells.text(&row.kind)?.optional(row.time)?.optional(row.quantity)?.optional(row.value)?.end_row()?;
                Content::Interactions
            }
            Change::Trusted(row) => {
                self.trust.text(row.truster.as_str())?.text(row.trustee.as_str())?.value(row.weight)?.end_row()?;
                Content::Trust
            }
            Change::Described { entity, id, attributes } => {
                let (file, content) = match entity {
                    Entity::User => (&mut self.users, Content::Users),
                    Entity::Item => (&mut self.items, Content::Items),
                };
                let id = serde_json::to_string(&id)?;
                writeln!(file, r#"{{"{}":{id},"attributes":{}}}"#, entity.name(), attributes.as_json())?;
                content
            }
            Change::UserErased(erasure) => {
                self.manifest.erasures.push(erasure);
                return Ok(());
            }
            Change::Merged(merge) => {
                self.manifest.merges.push(merge);
                return Ok(());
            }
            Change::Defined(definition) => {
                self.manifest.definitions.push(definition);
                return Ok(());
            }
            _ => return Ok(()),
        };
        *self.manifest.rows.entry(content).or_default() += 1;
        Ok(())
    }

    /// Moves the files into place, the manifest last.
    pub fn finish(self) -> io::Result<Manifest> {
        let mut manifest = File::create(self.draft.path().join(Manifest::FILE))?;
        manifest.write_all(&serde_json::to_vec_pretty(&self.manifest)?)?;
        let tables = [self.ratings.finish()?, self.interactions.finish()?, self.trust.finish()?];
        for file in tables.into_iter().chain([self.items.into_inner()?, self.users.into_inner()?, manifest]) {
            file.sync_all()?;
        }
        for file in self.manifest.rows.keys().copied().map(Manifest::file_of).chain([Manifest::FILE.into()]) {
            fs::rename(self.draft.path().join(&file), self.folder.join(&file))?;
        }
        Ok(self.manifest)
    }
}
