//! Which SQLite file a URL names, and how to open it.

use std::path::Path;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

use super::url::{FORMS, refuse};
use crate::domain::{Invalid, quoted};

pub(super) struct SqliteFile<'a> {
    pub path: &'a str,
    may_create: bool,
    may_write: bool,
}

impl<'a> SqliteFile<'a> {
    /// From what follows `sqlite://`. A file that has the whole of it for a name is taken as it is.
    pub fn named(text: &'a str) -> Result<Self, Invalid> {
        let (path, query) = text.split_once('?').filter(|_| !Path::new(text).exists()).unwrap_or((text, ""));
        if ["", ":memory:"].contains(&path) {
            return Err(refuse(format!("the database URL must be {FORMS}")));
        }
        let mut file = Self { path, may_create: true, may_write: true };
        for parameter in query.split('&') {
            match parameter {
                "" | "mode=rwc" | "cache=private" => {}
                "mode=rw" => file.may_create = false,
                "mode=ro" => file.may_write = false,
                other => {
                    return Err(refuse(format!(
                        "a SQLite URL takes mode=rwc, mode=rw or mode=ro, but not {}",
                        quoted(other)
                    )));
                }
            }
        }
        Ok(file)
    }

    pub fn options(&self) -> SqliteConnectOptions {
        let (path, options) = (Path::new(self.path), SqliteConnectOptions::new().filename(self.path));
        let is_locked =
            path.exists() && !(is_writable(path) && path.parent().is_none_or(|folder| is_writable(&folder.join("."))));
        if is_locked || !self.may_write {
            // A reader cannot make the files that go with a write-ahead log here. If they are missing, nobody is writing.
            return options.read_only(true).immutable(is_locked && !Path::new(&format!("{}-wal", self.path)).exists());
        }
        let options = options.create_if_missing(self.may_create).journal_mode(SqliteJournalMode::Wal);
        options.synchronous(SqliteSynchronous::Full).pragma("secure_delete", "on")
    }
}

/// It does not open the file, since closing it would drop the locks that SQLite holds on it.
fn is_writable(path: &Path) -> bool {
    cfg_select! {
        unix => rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok(),
        _ => path.metadata().is_ok_and(|about| !about.permissions().readonly()),
    }
}
