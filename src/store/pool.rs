//! A pool that drops the connections which have hung, or have ended up on a standby.

use std::time::Duration;

use sqlx::{ConnectOptions, Connection, Database, Executor, PgConnection, Row, SqliteConnection, pool::PoolOptions};

use super::{Error, Result, Settings};

/// A connection that was in use this recently needs no check.
const JUST_CHECKED: Duration = Duration::from_millis(100);
/// One that cannot write serves reads for this long, so that a standby is not flooded with new ones.
const READ_ONLY_LIFE: Duration = Duration::from_secs(1);

pub(super) trait Checked: Connection {
    /// It fails if the connection is broken.
    fn may_write(&mut self) -> impl Future<Output = sqlx::Result<bool>> + Send;
}

impl Checked for PgConnection {
    async fn may_write(&mut self) -> sqlx::Result<bool> {
        Ok(self.fetch_one("SHOW transaction_read_only").await?.try_get::<&str, _>(0)? == "off")
    }
}

impl Checked for SqliteConnection {
    /// Another connection to the same file would do no better.
    async fn may_write(&mut self) -> sqlx::Result<bool> {
        self.ping().await.map(|()| true)
    }
}

pub(super) async fn connect<D: Database<Connection: Checked>>(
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
        .after_release(move |connection, about| {
            // Or each connection would keep room for the largest chunk or batch that it ever carried.
            connection.shrink_buffers();
            Box::pin(is_worth_keeping(connection, about.age, timeout))
        })
        .test_before_acquire(false)
        .before_acquire(move |connection, about| {
            Box::pin(async move {
                Ok(about.idle_for < JUST_CHECKED || is_worth_keeping(connection, about.age, timeout).await?)
            })
        });
    Ok(pool.connect_lazy_with(options))
}

async fn is_worth_keeping(connection: &mut impl Checked, age: Duration, timeout: Duration) -> sqlx::Result<bool> {
    let may_write = tokio::time::timeout(timeout, connection.may_write()).await.map_err(std::io::Error::from)??;
    Ok(may_write || age < READ_ONLY_LIFE)
}
