//! A Postgres connection in use. After a failover it may stay open and silent for good, so no wait on it is endless.

use std::{
    future::pending,
    io::{self, ErrorKind},
    ops::{Deref, DerefMut},
    time::Duration,
};

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgPool, Postgres, Row, pool::PoolConnection};
use tokio::time::{sleep, timeout};

pub(super) struct Session {
    /// Missing only while it is dropped.
    connection: Option<PoolConnection<Postgres>>,
    pool: PgPool,
    /// The advisory lock that its open transaction holds, and that nothing else knows.
    token: Option<i64>,
}

impl Session {
    pub async fn acquire(pool: &PgPool) -> sqlx::Result<Self> {
        Ok(Self { connection: Some(pool.acquire().await?), pool: pool.clone(), token: None })
    }

    /// Starts a transaction with the statements of `opening`. Dropping the session rolls it back.
    pub async fn begin(mut self, opening: &str) -> sqlx::Result<Self> {
        let token = *self.token.insert(rand::random_range(0..i64::MAX));
        self.execute(AssertSqlSafe(format!("{opening}; SELECT pg_advisory_xact_lock({token})"))).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.watch().over(self.execute("COMMIT")).await?;
        self.token = None;
        Ok(())
    }

    pub fn watch(&self) -> Watch {
        Watch(self.token.map(|token| (self.pool.clone(), token)))
    }
}

impl Deref for Session {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        self.connection.as_ref().expect("only a drop takes it")
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut PgConnection {
        self.connection.as_mut().expect("only a drop takes it")
    }
}

impl Drop for Session {
    /// The pool's own way back ends in a ping without a time limit, so each hang would cost it a place for good.
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let (limit, is_open) = (limit(&self.pool), self.token.is_some());
        tokio::spawn(async move {
            if is_open && !matches!(timeout(limit, connection.execute("ROLLBACK")).await, Ok(Ok(_))) {
                return drop(connection.detach());
            }
            _ = timeout(limit, connection.return_to_pool()).await;
        });
    }
}

fn limit(pool: &PgPool) -> Duration {
    pool.options().get_acquire_timeout()
}

/// Tells a long statement from a hung one, by asking through another connection whether its transaction still exists.
#[derive(Clone, Default)]
pub(super) struct Watch(Option<(PgPool, i64)>);

impl Watch {
    /// Waits for a step of the transaction, unless Postgres turns out to have ended it.
    pub async fn over<T, E: From<sqlx::Error>>(self, step: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        tokio::select! {
            biased;
            done = step => done,
            () = self.until_ended() => Err(sqlx::Error::Io(io::Error::new(ErrorKind::TimedOut, "the connection has hung")).into()),
        }
    }

    fn until_ended(self) -> BoxFuture<'static, ()> {
        let Some((pool, token)) = self.0 else { return Box::pin(pending()) };
        Box::pin(async move {
            loop {
                sleep(limit(&pool)).await;
                if let Ok(Ok(true)) = timeout(limit(&pool), has_ended(&pool, token)).await {
                    return;
                }
            }
        })
    }
}

async fn has_ended(pool: &PgPool, token: i64) -> sqlx::Result<bool> {
    // A standby knows nothing of the primary's locks.
    let sql = format!("SELECT NOT pg_is_in_recovery() AND pg_try_advisory_xact_lock({token})");
    Session::acquire(pool).await?.fetch_one(AssertSqlSafe(sql)).await?.try_get(0)
}
