//! Brings the tables up to date when a store is opened.

use sqlx::AssertSqlSafe;

use super::{
    Error, Result, Store,
    connection::{Tx, either, int},
    transaction::Purpose,
};

struct Migration {
    sql: &'static str,
    /// Releases that do not know this migration can still use the store, since it only adds.
    only_adds: bool,
}

const MIGRATIONS: &[Migration] = &[
    Migration { sql: include_str!("../../migrations/0001_tables.sql"), only_adds: false },
    // The release before would forget deletions, pass over the kinds and fail to store an interaction.
    Migration { sql: include_str!("../../migrations/0002_deletions_and_kinds.sql"), only_adds: false },
];

const APPLIED: &str = "SELECT number, only_adds FROM tastemaker_migrations ORDER BY number";
/// Any number that other programs are unlikely to lock.
const ADVISORY_LOCK: i64 = 0x7461_7374_656d_616b;

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        // Looking first lets a process start while an import holds SQLite's write lock.
        if let Ok(applied) = self.fetch(APPLIED, &[]).await
            && pending(&applied)?.is_empty()
        {
            return self.revoke_default_grants().await;
        }
        let mut tx = self.begin(Purpose::Migration).await?;
        tx.lock_schema().await?;
        tx.execute(
            "CREATE TABLE IF NOT EXISTS tastemaker_migrations (number BIGINT PRIMARY KEY, only_adds BIGINT NOT NULL)",
            &[],
        )
        .await?;
        let applied = tx.all(APPLIED, &[]).await?;
        for (number, migration) in (applied.len() as i64 + 1..).zip(pending(&applied)?) {
            let sql = if tx.is_postgres() { migration.sql.to_owned() } else { for_sqlite(migration.sql) };
            let watch = tx.watch();
            either!(&mut tx, connection => watch.over(sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection)).await.map(drop))?;
            tx.execute(
                "INSERT INTO tastemaker_migrations VALUES ($1, $2)",
                &[int(number), int(migration.only_adds.into())],
            )
            .await?;
        }
        tx.revoke_default_grants().await?;
        tx.commit().await
    }
}

impl Tx {
    /// SQLite's write lock already does this.
    pub(super) async fn lock_schema(&mut self) -> Result<()> {
        if self.is_postgres() {
            self.execute("SELECT pg_advisory_xact_lock($1)", &[int(ADVISORY_LOCK)]).await?;
        }
        Ok(())
    }
}

/// A migration is written for Postgres. This opens its `sqlite` comments, and comments out its `postgres` parts.
fn for_sqlite(sql: &str) -> String {
    let edits = [
        (" COLLATE \"C\"", ""),
        ("/*sqlite:", ""),
        (":sqlite*/", ""),
        ("ROWID*/", "ROWID"),
        ("/*postgres:*/", "/*"),
        ("/*:postgres*/", "*/"),
    ];
    edits.iter().fold(sql.to_owned(), |sql, (from, to)| sql.replace(from, to))
}

fn pending(applied: &[(i64, i64)]) -> Result<&'static [Migration]> {
    if let Some((number, _)) = applied.iter().skip(MIGRATIONS.len()).find(|(_, only_adds)| *only_adds == 0) {
        let known = MIGRATIONS.len();
        return Err(Error::Failed(format!(
            "a newer release changed this store (migration {number}; this release knows {known}): upgrade, or restore a backup"
        )));
    }
    Ok(MIGRATIONS.get(applied.len()..).unwrap_or_default())
}
