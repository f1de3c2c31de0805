//! Runs the binary on a test's store, and shows what the store then holds.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use tastemaker::{
    domain::{Change, Edit, Entity, Id, Rating, Time},
    store::Error,
};

use crate::database::Database;

pub fn fixture(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name).display().to_string()
}

pub fn rate(user: &str, item: &str, value: f64, time: Option<i64>) -> Edit {
    Edit::Rate(Rating { user: Id::trusted(user), item: Id::trusted(item), value, time: time.map(Time) })
}

pub fn erase(user: &str) -> Edit {
    Edit::Delete { entity: Entity::User, id: Id::trusted(user) }
}

impl Database {
    /// Writes a file in the folder where commands run.
    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), contents).unwrap();
    }

    pub fn load(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tastemaker"));
        command.current_dir(&self.folder).args(["--database", &self.url, "--set", "database.timeout=30s"]).args(words);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// What a command printed, or else its error.
    pub fn pipe(&self, input: &str, words: &[&str]) -> Result<String, String> {
        let mut child = self.command(words).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// For a command whose words hold no spaces.
    pub fn run(&self, line: &str) -> Result<String, String> {
        self.pipe("", &line.split_whitespace().collect::<Vec<_>>())
    }

    /// Stores edits as a request would.
    pub async fn request(&self, edits: &[Edit]) {
        let store = self.open().await;
        store.write(&edits.iter().collect::<Vec<_>>()).await.unwrap();
        store.close().await;
    }

    /// Each as "rating USER ITEM ".
    pub async fn rated_pairs(&self) -> std::collections::BTreeSet<String> {
        self.rows("rating").await.iter().map(|row| row.split_inclusive(' ').take(3).collect()).collect()
    }

    /// The stored rows whose lines start with `kind`, sorted, with times in milliseconds.
    pub async fn rows(&self, kind: &str) -> Vec<String> {
        let when = |time: Option<Time>| time.map_or("undated".into(), |time| time.0.to_string());
        let (store, mut rows) = (self.open().await, Vec::new());
        let exported = store.export(|change| {
            rows.push(match change {
                Change::Rated(row) => format!("rating {} {} {} {}", row.user, row.item, row.value, when(row.time)),
                Change::Interacted(row) => {
                    let quantity = row.quantity.map(|quantity| format!(" x{quantity}")).unwrap_or_default();
                    let value = row.value.map(|value| format!(" ${value}")).unwrap_or_default();
                    format!("{} {} {} {}{quantity}{value}", row.kind, row.user, row.item, when(row.time))
                }
                Change::Trusted(row) => format!("trust {} {} {}", row.truster, row.trustee, row.weight),
                Change::Described { entity, id, attributes } => {
                    format!("{} {id} {}", entity.name(), attributes.as_json())
                }
                Change::UserErased(erasure) => format!("erasure {} {}", erasure.digest.0, erasure.time.0),
                Change::Merged(merge) => format!("merge {} {} {}", merge.from, merge.into, merge.lot.0),
                Change::Defined(definition) => format!("definition {} {}", definition.name, definition.body),
                other => panic!("{other:?} is no row"),
            });
            Ok::<_, Error>(())
        });
        let scale = exported.await.unwrap().moment.scale;
        store.close().await;
        rows.extend(scale.map(|scale| format!("scale {scale}")));
        rows.retain(|row| row.starts_with(kind));
        rows.sort();
        rows
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
