//! Training runs, the lease that lets one trainer work at a time, saved models and the pin.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Error, Result, Store,
    connection::{Arg, Tx, int, patiently, text},
    transaction::{Purpose, TRAINER_TABLES},
};
use crate::domain::Time;

/// The reason of a run that was stopped on purpose, which is no failure to alert on.
pub const SHUT_DOWN: &str = "its trainer was shut down";
const CHUNK_BYTES: usize = 1 << 20;
const KEEP_RUNS: i64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    /// Accepted and saved.
    Ready,
    /// Turned away by the gate.
    Refused,
    Failed,
}

/// Why a run was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Request,
    FirstModel,
    Schedule,
    NewRatings,
    Drift,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub version: i64,
    pub state: State,
    pub cause: Cause,
    pub progress: f64,
    pub requested_at: Time,
    pub finished_at: Option<Time>,
    /// The running count of changed rows when the run read them.
    pub changes: Option<i64>,
    pub reason: Option<String>,
    /// JSON, as the trainer wrote it.
    pub report: Option<String>,
    /// Whether its model is still kept.
    pub saved: bool,
}

/// Names a saved model. The checksum tells it from the same number in a restored backup's future.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ModelKey {
    pub version: i64,
    pub checksum: i64,
}

/// The right to finish one run, until another trainer raises the fence.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub version: i64,
    /// Whether it was taken from a trainer that had stopped answering, whose run has now failed.
    pub is_taken_over: bool,
    fence: i64,
}

/// How a run ended.
#[derive(Debug)]
pub struct Ending {
    pub state: State,
    pub changes: Option<i64>,
    pub reason: Option<String>,
    pub report: Option<String>,
    pub model: Option<Vec<u8>>,
}

impl Ending {
    pub fn without_model(state: State, reason: impl ToString) -> Self {
        Self { state, changes: None, reason: Some(reason.to_string()), report: None, model: None }
    }
}

impl State {
    pub fn name(self) -> &'static str {
        ["queued", "running", "ready", "refused", "failed"][self as usize]
    }
}

fn name(variant: impl Serialize) -> Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(variant)?)?)
}

fn variant<T: DeserializeOwned>(name: String) -> Result<T> {
    Ok(serde_json::from_value(name.into())?)
}

impl Store {
    /// Locks the trainer's row, and returns its fence and whether a lease is running.
    async fn lock_trainer(&self) -> Result<(Tx, i64, bool)> {
        let mut tx = self.begin(Purpose::Write(TRAINER_TABLES)).await?;
        let (fence, left): (i64, i64) =
            tx.one("SELECT fence, expires_at - {now} FROM tastemaker_trainer {lock}", &[]).await?;
        Ok((tx, fence, left > 0))
    }

    /// Asks for a run, or joins the one that is already waiting.
    pub async fn request_training(&self, cause: Cause) -> Result<i64> {
        self.promptly(async {
            let (mut tx, ..) = self.lock_trainer().await?;
            let version = queue(&mut tx, cause).await?;
            tx.commit().await.map(|()| version)
        })
        .await
    }

    /// Takes the lease and starts the waiting run, or a new one. `None` if another trainer is at work, or if the
    /// latest version is no longer as the caller has `seen` it, and based its decision on.
    pub async fn start_training(&self, cause: Cause, seen: Option<&Version>) -> Result<Option<Lease>> {
        self.promptly(async {
            let (mut tx, fence, held) = self.lock_trainer().await?;
            let sql = "SELECT version, state FROM tastemaker_versions ORDER BY version DESC LIMIT 1";
            let latest: Option<(i64, String)> = tx.all(sql, &[]).await?.pop();
            if held || latest != seen.map(|seen| (seen.version, seen.state.name().into())) {
                return Ok(None);
            }
            let abandon = "UPDATE tastemaker_versions SET state = 'failed', reason = 'its trainer stopped answering', finished_at = {now} WHERE state = 'running'";
            let is_taken_over = tx.execute(abandon, &[]).await? > 0;
            let lease = Lease { is_taken_over, version: queue(&mut tx, cause).await?, fence: fence + 1 };
            tx.execute("UPDATE tastemaker_versions SET state = 'running' WHERE version = $1", &[int(lease.version)]).await?;
            self.extend(&mut tx, lease).await?;
            tx.commit().await.map(|()| Some(lease))
        })
        .await
    }

    async fn extend(&self, tx: &mut Tx, lease: Lease) -> Result<u64> {
        let length = self.settings.lease.as_millis() as i64;
        tx.execute(
            "UPDATE tastemaker_trainer SET fence = $1, expires_at = {now} + $2",
            &[int(lease.fence), int(length)],
        )
        .await
    }

    async fn lock_lease(&self, lease: Lease) -> Result<Tx> {
        let (tx, fence, _) = self.lock_trainer().await?;
        if fence == lease.fence { Ok(tx) } else { Err(Error::LeaseLost) }
    }

    pub async fn heartbeat(&self, lease: Lease, progress: f64) -> Result<()> {
        self.promptly(async {
            let mut tx = self.lock_lease(lease).await?;
            self.extend(&mut tx, lease).await?;
            tx.execute(
                "UPDATE tastemaker_versions SET progress = $1 WHERE version = $2",
                &[Arg::Real(progress), int(lease.version)],
            )
            .await?;
            tx.commit().await
        })
        .await
    }

    /// Records the end of a run, publishes its model if it has one, and frees the lease.
    pub async fn finish_training(&self, lease: Lease, ending: &Ending) -> Result<()> {
        // Chunks go in one by one, so that a large model does not keep other writers waiting. The checksum publishes them.
        for (chunk, bytes) in (0..).zip(ending.model.as_deref().unwrap_or_default().chunks(CHUNK_BYTES)) {
            self.promptly(async {
                let mut tx = self.lock_lease(lease).await?;
                let sql = "INSERT INTO tastemaker_models VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
                tx.execute(sql, &[int(lease.version), int(chunk), Arg::Bytes(bytes)]).await?;
                self.extend(&mut tx, lease).await?;
                tx.commit().await
            })
            .await?;
        }
        let checksum = ending.model.as_deref().map(|bytes| crc32fast::hash(bytes).into());
        self.promptly(async {
            let mut tx = self.lock_lease(lease).await?;
            let sql = "UPDATE tastemaker_versions SET state = $2, changes = $3, reason = $4, report = $5, checksum = $6, progress = 1, finished_at = {now}
                       WHERE version = $1";
            let (state, reason, report) = (ending.state.name(), Arg::Text(ending.reason.as_deref()), Arg::Text(ending.report.as_deref()));
            tx.execute(sql, &[int(lease.version), text(state), Arg::Int(ending.changes), reason, report, Arg::Int(checksum)]).await?;
            tx.execute("UPDATE tastemaker_trainer SET expires_at = 0", &[]).await?;
            tx.commit().await
        })
        .await
    }

    /// The latest `count` runs, newest first.
    pub async fn versions(&self, count: i64) -> Result<Vec<Version>> {
        self.versions_up_to(i64::MAX, count).await
    }

    pub async fn version(&self, version: i64) -> Result<Option<Version>> {
        Ok(self.versions_up_to(version, 1).await?.pop().filter(|found| found.version == version))
    }

    async fn versions_up_to(&self, last: i64, count: i64) -> Result<Vec<Version>> {
        type Row =
            (i64, String, String, f64, i64, Option<i64>, Option<i64>, Option<String>, Option<String>, Option<i64>);
        let sql = "SELECT version, state, cause, progress, requested_at, finished_at, changes, reason, report, checksum
                   FROM tastemaker_versions WHERE version <= $1 ORDER BY version DESC LIMIT $2";
        let version =
            |(version, state, cause, progress, requested, finished, changes, reason, report, checksum): Row| {
                let (requested_at, finished_at, saved) = (Time(requested), finished.map(Time), checksum.is_some());
                Ok(Version {
                    version,
                    state: variant(state)?,
                    cause: variant(cause)?,
                    progress,
                    requested_at,
                    finished_at,
                    changes,
                    reason,
                    report,
                    saved,
                })
            };
        self.fetch(sql, &[int(last), int(count)]).await?.into_iter().map(version).collect()
    }

    /// A piece of a saved model. They are numbered from zero, and there is none past the last.
    pub async fn model_chunk(&self, key: ModelKey, chunk: i64) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM tastemaker_models WHERE version = $1 AND chunk = $2";
        Ok(self.fetch::<(Vec<u8>,)>(sql, &[int(key.version), int(chunk)]).await?.pop().map(|(bytes,)| bytes))
    }

    /// Saves a version's model in a newer form, unless another process has done so first.
    pub async fn replace_model(&self, key: ModelKey, model: &[u8]) -> Result<()> {
        let (mut tx, ..) = self.lock_trainer().await?;
        let sql = "UPDATE tastemaker_versions SET checksum = $3 WHERE version = $1 AND checksum = $2";
        if tx.execute(sql, &[int(key.version), int(key.checksum), int(crc32fast::hash(model).into())]).await? > 0 {
            tx.execute("DELETE FROM tastemaker_models WHERE version = $1", &[int(key.version)]).await?;
            for (chunk, bytes) in (0..).zip(model.chunks(CHUNK_BYTES)) {
                let sql = "INSERT INTO tastemaker_models VALUES ($1, $2, $3)";
                tx.execute(sql, &[int(key.version), int(chunk), Arg::Bytes(bytes)]).await?;
            }
        }
        tx.commit().await
    }

    /// Gives up a saved model that cannot be read, so that the one before it serves.
    pub async fn discard_model(&self, key: ModelKey, reason: &str) -> Result<()> {
        self.promptly(async {
            let (mut tx, ..) = self.lock_trainer().await?;
            let sql = "UPDATE tastemaker_versions SET state = 'failed', reason = $3, checksum = NULL, changes = NULL WHERE version = $1 AND checksum = $2";
            if tx.execute(sql, &[int(key.version), int(key.checksum), text(reason)]).await? > 0 {
                tx.execute("UPDATE tastemaker_trainer SET pinned = NULL WHERE pinned = $1", &[int(key.version)]).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// Pins a version, or releases it. Returns false if it has no saved model to pin, or is not the pinned one.
    pub async fn pin(&self, version: i64, pinned: bool) -> Result<bool> {
        let sql = match pinned {
            true => {
                "UPDATE tastemaker_trainer SET pinned = $1 WHERE EXISTS (SELECT 1 FROM tastemaker_versions WHERE version = $1 AND checksum IS NOT NULL)"
            }
            false => "UPDATE tastemaker_trainer SET pinned = NULL WHERE pinned = $1",
        };
        self.promptly(async {
            let (mut tx, ..) = self.lock_trainer().await?;
            let done = tx.execute(sql, &[int(version)]).await? > 0;
            tx.commit().await.map(|()| done)
        })
        .await
    }

    /// Drops the models that enough newer ones have followed, or one long enough ago, and the oldest records of runs.
    pub async fn prune_versions(&self) -> Result<()> {
        patiently(self.drop_old_versions()).await?
    }

    async fn drop_old_versions(&self) -> Result<()> {
        let (mut tx, ..) = self.promptly(self.lock_trainer()).await?;
        let sql = "UPDATE tastemaker_versions AS v SET checksum = NULL
                   WHERE checksum IS NOT NULL AND version <> (SELECT coalesce(pinned, 0) FROM tastemaker_trainer)
                   AND (SELECT count(*) >= $1 OR min(finished_at) <= {now} - $2 FROM tastemaker_versions WHERE version > v.version AND state = 'ready')";
        let age = self.settings.keep_models_for.as_millis() as i64;
        tx.execute(sql, &[int(self.settings.keep_models.max(1).into()), int(age)]).await?;
        let sql = "DELETE FROM tastemaker_models WHERE version IN (SELECT version FROM tastemaker_versions WHERE checksum IS NULL AND state <> 'running')";
        tx.execute(sql, &[]).await?;
        let sql = "DELETE FROM tastemaker_versions WHERE checksum IS NULL AND version <= (SELECT max(version) FROM tastemaker_versions) - $1";
        tx.execute(sql, &[int(KEEP_RUNS)]).await?;
        tx.commit().await
    }
}

async fn queue(tx: &mut Tx, cause: Cause) -> Result<i64> {
    if let Some((waiting,)) = tx.all("SELECT version FROM tastemaker_versions WHERE state = 'queued'", &[]).await?.pop()
    {
        return Ok(waiting);
    }
    let sql = "INSERT INTO tastemaker_versions (version, state, cause, progress, requested_at)
               SELECT coalesce(max(version), 0) + 1, 'queued', $1, 0, {now} FROM tastemaker_versions RETURNING version";
    Ok(tx.one::<(i64,)>(sql, &[text(&name(cause)?)]).await?.0)
}
