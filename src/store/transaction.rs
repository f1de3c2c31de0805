//! Starts transactions, each with the isolation, the timeouts and the locks that its purpose calls for.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{
    Result, Store,
    connection::{Pool, Tx, patiently},
    session::Session,
};

/// Tables, without their prefix: all of them, and those that the most frequent writes need.
pub(super) const ALL_TABLES: &str = "attributes credits definitions drift erasures history impressions interactions items \
    kinds log mentions merges models outcomes participants parts ratings removals state totals \
    trainer trials trust users versions";
pub(super) const EVENT_TABLES: &str = "erasures interactions items log mentions merges ratings removals state users";
pub(super) const TRAINER_TABLES: &str = "models trainer versions";
pub(super) const DRIFT_TABLES: &str = "drift";

const LOCK_NOT_AVAILABLE: &str = "55P03";
/// A server notes every half minute that it is running.
const SERVED_WITHIN_MILLISECONDS: i64 = 75_000;
const BACK_OFF: Duration = Duration::from_millis(100);
/// A role's or a database's limits are meant for other programs' queries. The second is new in Postgres 17.
const NO_TIME_LIMITS: &str = "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
    SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) IS NOT NULL";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// One consistent view, for as long as it takes.
    Read,
    /// A few indexed statements on these tables, which must not keep others waiting if this process freezes.
    Write(&'static str),
    /// Work that grows with the data.
    Bulk,
    /// The same, where the tables may not exist yet.
    Migration,
}

impl Purpose {
    /// `pg_restore` locks the tables one by one, in an order of its own. A transaction takes its own at its start, and backs off
    /// well within Postgres's `deadlock_timeout`, so the two never deadlock. These locks keep out only changes of schema.
    fn locks(self) -> String {
        let tables = match self {
            Self::Migration => return String::new(),
            Self::Write(tables) => tables,
            Self::Read | Self::Bulk => ALL_TABLES,
        };
        format!(
            "SET LOCAL lock_timeout = 100; LOCK tastemaker_{} IN ACCESS SHARE MODE",
            tables.replace(' ', ", tastemaker_")
        )
    }

    fn opening(self, wait: u128) -> String {
        let locks = self.locks();
        match self {
            Self::Read => format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {locks}; {NO_TIME_LIMITS};
                 SET LOCAL idle_in_transaction_session_timeout = 0"
            ),
            // A plan cached while a table was small must not scan it once it is large.
            Self::Write(_) => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; {locks}; SET LOCAL lock_timeout = {wait}; SET LOCAL tcp_user_timeout = {wait};
                 SET LOCAL idle_in_transaction_session_timeout = {wait}; SET LOCAL statement_timeout = 0; SET LOCAL jit = off;
                 SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"
            ),
            Self::Bulk | Self::Migration => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; {locks}; {NO_TIME_LIMITS};
                 SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL tcp_user_timeout = '60s'"
            ),
        }
    }
}

impl Store {
    /// It waits while the schema is being changed, as by a restore, but not for a link that hangs.
    pub(super) fn begin(&self, purpose: Purpose) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let pool = match &self.pool {
                Pool::Sqlite(pool) if purpose == Purpose::Read => return Ok(Tx::Sqlite(pool.begin().await?)),
                Pool::Sqlite(pool) => return Ok(Tx::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?)),
                Pool::Postgres(pool) => pool,
            };
            patiently(async {
                let opening = purpose.opening(self.timeout().as_millis());
                loop {
                    match self.promptly(async { Ok(Session::acquire(pool).await?.begin(&opening).await) }).await? {
                        Err(sqlx::Error::Database(error))
                            if error.code().is_some_and(|code| code == LOCK_NOT_AVAILABLE) => {}
                        begun => return Ok(Tx::Postgres(begun?)),
                    }
                    tokio::time::sleep(BACK_OFF).await;
                }
            })
            .await?
        })
    }

    /// Whether the connection that a query gets refuses writes, as a standby's does.
    pub async fn is_read_only(&self) -> Result<bool> {
        let sql = "SELECT current_setting('transaction_read_only')";
        Ok(matches!(self.pool, Pool::Postgres(_)) && self.fetch::<(String,)>(sql, &[]).await? == [("on".into(),)])
    }

    /// Notes that a server is running, which also shows whether writes work.
    pub async fn note_serving(&self) -> Result<()> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(DRIFT_TABLES)).await?;
            tx.execute("UPDATE tastemaker_drift SET served_at = {now}", &[]).await?;
            tx.commit().await
        })
        .await
    }
}

impl Tx {
    /// Whether a server is running, whose writes a long transaction would hold up.
    pub(super) async fn is_served(&mut self) -> Result<bool> {
        let (silence,): (i64,) = self.one("SELECT {now} - served_at FROM tastemaker_drift", &[]).await?;
        Ok(silence < SERVED_WITHIN_MILLISECONDS)
    }
}
