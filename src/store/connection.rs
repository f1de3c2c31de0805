//! Opening a store, its transactions, and running one query text on either database.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow, PgPool, Sqlite, SqlitePool, Transaction, postgres::PgRow, sqlite::SqliteRow};

use super::{
    Error, Result, Settings, pool,
    session::{Session, Watch},
    url::Location,
};
use crate::domain::Limits;

#[derive(Clone)]
pub struct Store {
    pub(super) pool: Pool,
    pub(super) settings: Settings,
    pub(super) limits: Limits,
    /// Tells this process's commits from other replicas'.
    pub(super) writer: i64,
    /// Whether full reads come in small steps with rests between.
    pub(super) is_paced: bool,
    /// False behind a pooler that cannot carry a prepared statement from one transaction to the next.
    keeps_statements: bool,
    name: String,
}

#[derive(Clone)]
pub(super) enum Pool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub(super) enum Tx {
    Postgres(Session),
    Sqlite(Transaction<'static, Sqlite>),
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
    ($sql:expr, $args:expr) => {
        $args.iter().fold(sqlx::query($sql), |query, arg| match *arg {
            Arg::Int(value) => query.bind(value),
            Arg::Real(value) => query.bind(value),
            Arg::Text(value) => query.bind(value),
            Arg::Bytes(value) => query.bind(value),
        })
    };
}

pub(super) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

/// A query's rows as its database sent them, so that running a query is compiled once and not for each type of row.
enum Found {
    Postgres(Vec<PgRow>),
    Sqlite(Vec<SqliteRow>),
}

impl Found {
    fn decoded<T: Row>(self) -> Result<Vec<T>> {
        let mut decoded = Vec::new();
        match self {
            Self::Postgres(rows) => rows.iter().try_for_each(|row| T::from_row(row).map(|row| decoded.push(row))),
            Self::Sqlite(rows) => rows.iter().try_for_each(|row| T::from_row(row).map(|row| decoded.push(row))),
        }?;
        Ok(decoded)
    }
}

impl Store {
    /// Connects, and brings the tables up to date.
    pub fn open<'a>(settings: &'a Settings, limits: &'a Limits) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let (pool, name, keeps_statements) = match Location::of(&settings.url)? {
                Location::Sqlite(file) => {
                    let options = file.options().row_buffer_size(4096).busy_timeout(settings.timeout.unsigned_abs());
                    (
                        Pool::Sqlite(pool::of_sqlite(settings, options).await?),
                        format!("SQLite file {}", file.path),
                        true,
                    )
                }
                Location::Postgres { options, keeps_statements } => {
                    let database = options.get_database().unwrap_or(options.get_username());
                    let name = format!("Postgres database {database} on {}:{}", options.get_host(), options.get_port());
                    (Pool::Postgres(pool::of_postgres(settings, *options).await?), name, keeps_statements)
                }
            };
            let store = Self {
                pool,
                name,
                settings: settings.clone(),
                limits: limits.clone(),
                writer: rand::random(),
                is_paced: false,
                keeps_statements,
            };
            store.migrate().await?;
            Ok(store)
        })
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
    pub(super) fn promptly<'a, T>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'a,
    ) -> impl Future<Output = Result<T>> {
        let work: BoxFuture<'a, _> = Box::pin(work);
        self.within_timeout(work)
    }

    async fn within_timeout<T>(&self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        within(self.timeout(), "no answer within database.timeout", work).await?
    }

    /// One short query. It reads one table, since waiting for a second while holding the first could deadlock a restore.
    pub(super) async fn fetch<T: Row>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        self.within_timeout(self.find(sql, args)).await?.decoded()
    }

    fn find<'a>(&'a self, sql: &'a str, args: &'a [Arg]) -> BoxFuture<'a, Result<Found>> {
        Box::pin(async move {
            Ok(match &self.pool {
                Pool::Postgres(pool) if !self.keeps_statements => {
                    let mut tx = Tx::Postgres(Session::acquire(pool).await?.begin("BEGIN").await?);
                    let found = tx.find(sql, args).await?;
                    tx.commit().await.map(|()| found)?
                }
                Pool::Postgres(pool) => {
                    let mut session = Session::acquire(pool).await?;
                    Found::Postgres(bound!(dialect(sql, true), args).fetch_all(&mut *session).await?)
                }
                Pool::Sqlite(pool) => Found::Sqlite(bound!(dialect(sql, false), args).fetch_all(pool).await?),
            })
        })
    }
}

/// Gives up on a step that may rightly wait for other work, once the link has surely hung.
pub(super) fn patiently<'a, T>(step: impl Future<Output = T> + Send + 'a) -> impl Future<Output = Result<T>> {
    within(Duration::from_secs(120), "no answer for two minutes", Box::pin(step))
}

/// The work is boxed, since nested futures would outgrow a thread's stack.
async fn within<T>(limit: Duration, late: &'static str, work: BoxFuture<'_, T>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| Error::Unavailable(late.into()))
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

    /// Whoever uses its connection directly waits through this.
    pub fn watch(&self) -> Watch {
        match self {
            Self::Postgres(session) => session.watch(),
            Self::Sqlite(_) => Watch::default(),
        }
    }

    /// Returns how many rows changed.
    pub fn execute<'a>(&'a mut self, sql: &str, args: &'a [Arg]) -> BoxFuture<'a, Result<u64>> {
        let sql = dialect(sql, self.is_postgres());
        Box::pin(self.watch().over(async move {
            Ok(either!(self, connection => bound!(sql, args).execute(connection).await?.rows_affected()))
        }))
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

    fn find<'a>(&'a mut self, sql: &str, args: &'a [Arg]) -> BoxFuture<'a, Result<Found>> {
        let sql = dialect(sql, self.is_postgres());
        Box::pin(self.watch().over(async move {
            Ok(match self {
                Self::Postgres(tx) => Found::Postgres(bound!(sql, args).fetch_all(&mut **tx).await?),
                Self::Sqlite(tx) => Found::Sqlite(bound!(sql, args).fetch_all(&mut **tx).await?),
            })
        }))
    }

    pub async fn all<T: Row>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        self.find(sql, args).await?.decoded()
    }

    pub async fn one<T: Row>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<T> {
        self.all(sql, args).await?.pop().ok_or_else(|| Error::Corrupt(format!("no row for: {sql}")))
    }

    pub fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let committed = match self {
                Self::Postgres(tx) => tx.commit().await,
                Self::Sqlite(tx) => tx.commit().await,
            };
            committed.map_err(|error| match error {
                sqlx::Error::Database(_) => error.into(),
                _ => Error::OutcomeUnknown,
            })
        })
    }
}
