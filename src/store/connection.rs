//! Opening a store, its transactions, and running one query text on either database.

use std::time::Duration;

use serde::Serialize;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, FromRow, PgPool, Postgres, Sqlite, SqlitePool, Transaction,
    pool::PoolOptions,
    postgres::PgRow,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous},
};

use super::{Error, Result, Settings, url::Location};
use crate::domain::Limits;

/// A connection that was in use this recently needs no check.
const JUST_CHECKED: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Store {
    pub(super) pool: Pool,
    pub(super) settings: Settings,
    pub(super) limits: Limits,
    /// Tells this process's commits from other replicas'.
    pub(super) writer: i64,
    /// Whether full reads come in small steps with rests between.
    pub(super) is_paced: bool,
    name: String,
}

#[derive(Clone)]
pub(super) enum Pool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub(super) enum Tx {
    Postgres(Transaction<'static, Postgres>),
    Sqlite(Transaction<'static, Sqlite>),
}

/// What a transaction is for, which sets its isolation and its timeouts.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// One consistent view, for as long as it takes.
    Read,
    /// A few indexed statements, which must not keep others waiting if this process freezes.
    Write,
    /// Work that grows with the data.
    Bulk,
}

/// Expands one body for both databases.
macro_rules! either {
    ($tx:expr, $connection:ident => $body:expr) => {
        match $tx {
            $crate::store::connection::Tx::Postgres(tx) => {
                let $connection = &mut **tx;
                $body
            }
            $crate::store::connection::Tx::Sqlite(tx) => {
                let $connection = &mut **tx;
                $body
            }
        }
    };
}
pub(super) use either;

/// A query's parameter.
#[derive(Clone, Copy)]
pub(super) enum Arg<'a> {
    Int(Option<i64>),
    Real(f64),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

pub(super) fn int(value: i64) -> Arg<'static> {
    Arg::Int(Some(value))
}

pub(super) fn text(value: &str) -> Arg<'_> {
    Arg::Text(Some(value))
}

/// Many rows as one parameter: a JSON array of arrays, which a query reads as `{rows}`.
pub(super) fn rows<T: Serialize>(rows: impl IntoIterator<Item = T>) -> Result<String> {
    Ok(serde_json::to_string(&rows.into_iter().collect::<Vec<_>>())?)
}

macro_rules! bound {
    ($query:expr, $args:expr) => {
        $args.iter().fold($query, |query, arg| match *arg {
            Arg::Int(value) => query.bind(value),
            Arg::Real(value) => query.bind(value),
            Arg::Text(value) => query.bind(value),
            Arg::Bytes(value) => query.bind(value),
        })
    };
}

pub(super) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

impl Store {
    /// Connects, and brings the tables up to date.
    pub async fn open(settings: &Settings, limits: &Limits) -> Result<Self> {
        let (pool, name) = match Location::of(&settings.url)? {
            Location::Sqlite(path) => {
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .pragma("secure_delete", "on")
                    .row_buffer_size(4096)
                    .busy_timeout(settings.timeout.unsigned_abs());
                (
                    Pool::Sqlite(connect(settings, options.disable_statement_logging()).await?),
                    format!("SQLite file {path}"),
                )
            }
            Location::Postgres(options) => {
                let database = options.get_database().unwrap_or(options.get_username());
                let name = format!("Postgres database {database} on {}:{}", options.get_host(), options.get_port());
                (Pool::Postgres(connect(settings, options.disable_statement_logging()).await?), name)
            }
        };
        let store = Self {
            pool,
            name,
            settings: settings.clone(),
            limits: limits.clone(),
            writer: rand::random(),
            is_paced: false,
        };
        store.migrate().await?;
        Ok(store)
    }

    /// The same store through connections of its own, which belong to the runtime that first uses them.
    /// There are two, so that one is free while the other is checked after use.
    pub fn apart(&self) -> Self {
        fn pair<D: sqlx::Database>(pool: &sqlx::Pool<D>) -> sqlx::Pool<D> {
            pool.options().clone().max_connections(2).connect_lazy_with((*pool.connect_options()).clone())
        }
        let pool = match &self.pool {
            Pool::Postgres(pool) => Pool::Postgres(pair(pool)),
            Pool::Sqlite(pool) => Pool::Sqlite(pair(pool)),
        };
        Self { pool, ..self.clone() }
    }

    /// The same store. A read in steps takes several times as long, but neither it nor Postgres keeps a core from requests.
    pub fn reading_in_steps(&self, is_paced: bool) -> Self {
        Self { is_paced, ..self.clone() }
    }

    /// Says which store this is, without its password.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn close(&self) {
        let closing = async {
            match &self.pool {
                Pool::Postgres(pool) => pool.close().await,
                Pool::Sqlite(pool) => pool.close().await,
            }
        };
        // A hung link must not hold up the exit.
        let _ = tokio::time::timeout(self.timeout(), closing).await;
    }

    pub(super) fn timeout(&self) -> Duration {
        self.settings.timeout.unsigned_abs()
    }

    /// Gives up on short work when the link hangs, which no setting on the server can notice for us.
    pub(super) async fn promptly<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::Unavailable("no answer within database.timeout".into());
        tokio::time::timeout(self.timeout(), work).await.map_err(late)?
    }

    pub(super) async fn begin(&self, purpose: Purpose) -> Result<Tx> {
        let wait = self.timeout().as_millis();
        Ok(match (&self.pool, purpose) {
            (Pool::Sqlite(pool), Purpose::Read) => Tx::Sqlite(pool.begin().await?),
            (Pool::Sqlite(pool), _) => Tx::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            (Pool::Postgres(pool), _) => {
                let begin = match purpose {
                    Purpose::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(),
                    // A plan cached while a table was small must not scan it once it is large.
                    Purpose::Write => format!(
                        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait}; SET LOCAL tcp_user_timeout = {wait};
                         SET LOCAL idle_in_transaction_session_timeout = {wait}; SET LOCAL jit = off;
                         SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"
                    ),
                    Purpose::Bulk => "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s';
                         SET LOCAL tcp_user_timeout = '60s'"
                        .into(),
                };
                Tx::Postgres(pool.begin_with(AssertSqlSafe(begin)).await?)
            }
        })
    }

    /// One short query, outside any transaction.
    pub(super) async fn fetch<T: Row>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        self.promptly(async {
            Ok(match &self.pool {
                Pool::Postgres(pool) => bound!(sqlx::query_as(dialect(sql, true)), args).fetch_all(pool).await?,
                Pool::Sqlite(pool) => bound!(sqlx::query_as(dialect(sql, false)), args).fetch_all(pool).await?,
            })
        })
        .await
    }
}

/// Gives up on a step that may rightly wait for other work, once the link has surely hung.
pub(super) async fn patiently<T>(step: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(Duration::from_secs(120), step)
        .await
        .map_err(|_| Error::Unavailable("no answer for two minutes".into()))
}

async fn connect<D: sqlx::Database>(
    settings: &Settings,
    options: <D::Connection as Connection>::Options,
) -> Result<sqlx::Pool<D>> {
    // The pool would hide the cause of a failure behind its own timeout.
    let late = |_| Error::Unavailable("no connection within database.timeout".into());
    let timeout = settings.timeout.unsigned_abs();
    tokio::time::timeout(timeout, options.connect()).await.map_err(late)??.close().await?;
    let pool = PoolOptions::<D>::new()
        .max_connections(settings.connections)
        .acquire_timeout(timeout)
        // The pool's own check has no time limit, so after a silent failover dead connections would fill it.
        .after_release(move |connection, _| {
            // Or each connection would keep room for the largest chunk or batch that it ever carried.
            connection.shrink_buffers();
            Box::pin(answers(connection, timeout))
        })
        .test_before_acquire(false)
        .before_acquire(move |connection, last| {
            Box::pin(async move { Ok(last.idle_for < JUST_CHECKED || answers(connection, timeout).await?) })
        });
    Ok(pool.connect_lazy_with(options))
}

async fn answers(connection: &mut impl Connection, timeout: Duration) -> sqlx::Result<bool> {
    tokio::time::timeout(timeout, connection.ping()).await.map_err(std::io::Error::from)?.map(|()| true)
}

/// Spells `{rows}` (see [`rows`]; always `$1`), `{now}` and `{lock}`. Query text never holds a user's text.
fn dialect(sql: &str, postgres: bool) -> AssertSqlSafe<String> {
    let (rows, now, lock) = if postgres {
        (
            "jsonb_array_elements(CAST($1 AS jsonb)) AS given",
            "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
            "FOR UPDATE",
        )
    } else {
        ("json_each($1) AS given", "CAST(unixepoch('subsec') * 1000 AS BIGINT)", "")
    };
    AssertSqlSafe(sql.replace("{rows}", rows).replace("{now}", now).replace("{lock}", lock))
}

/// Moves the parameters `$1` to `$9` on by `offset`.
fn renumbered(sql: &str, offset: usize) -> String {
    let mut parts = sql.split('$');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |sql, part| format!("{sql}${}{}", offset + usize::from(part.as_bytes()[0] - b'0'), &part[1..]))
}

impl Tx {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Returns how many rows changed.
    pub async fn execute(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<u64> {
        let sql = dialect(sql, self.is_postgres());
        Ok(either!(self, connection => bound!(sqlx::query(sql), args).execute(connection).await?.rows_affected()))
    }

    /// For changes that do not depend on each other. Postgres gets them as one statement, which saves the round trips.
    pub async fn execute_together(&mut self, statements: &[(&str, &[Arg<'_>])]) -> Result<()> {
        if !self.is_postgres() || statements.len() < 2 {
            for (sql, args) in statements {
                self.execute(sql, args).await?;
            }
            return Ok(());
        }
        let (mut parts, mut all_args) = (Vec::new(), Vec::new());
        for (sql, args) in statements {
            parts.push(format!("part_{} AS ({})", parts.len(), renumbered(&dialect(sql, true).0, all_args.len())));
            all_args.extend_from_slice(args);
        }
        self.execute(&format!("WITH {} SELECT", parts.join(", ")), &all_args).await.map(drop)
    }

    pub async fn all<T: Row>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let sql = dialect(sql, self.is_postgres());
        Ok(either!(self, connection => bound!(sqlx::query_as(sql), args).fetch_all(connection).await?))
    }

    pub async fn one<T: Row>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<T> {
        self.all(sql, args).await?.pop().ok_or_else(|| Error::Corrupt(format!("no row for: {sql}")))
    }

    pub async fn commit(self) -> Result<()> {
        let committed = match self {
            Self::Postgres(tx) => tx.commit().await,
            Self::Sqlite(tx) => tx.commit().await,
        };
        committed.map_err(|error| match error {
            sqlx::Error::Database(_) => error.into(),
            _ => Error::OutcomeUnknown,
        })
    }
}
