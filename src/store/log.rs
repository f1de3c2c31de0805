//! The change log: numbering commits, and reading them back in order.

use super::{
    ModelKey, Result, Store,
    connection::{Arg, Tx, int, text},
    mentions::{INSERT_MENTIONS, mentions},
    transaction::{ALL_TABLES, Purpose},
    versions::SHUT_DOWN,
};
use crate::domain::{Change, Invalid, Scale, Time};

/// A follower further behind than either of these reloads instead.
const KEEP_COMMITS: i64 = 100_000;
const KEEP_MILLISECONDS: i64 = 15 * 60 * 1000;
/// The least time between two commits whose times outlive the log.
const HISTORY_MILLISECONDS: i64 = 60 * 1000;
/// Against a dump older than this, all that requests wrote counts as newer.
const KEEP_HISTORY_MILLISECONDS: i64 = 28 * 24 * 3600 * 1000;

/// A place in the log. The random token tells it from the same position in a restored backup's future.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub position: i64,
    pub token: i64,
}

#[derive(Debug)]
pub struct Commit {
    pub mark: Mark,
    pub time: Time,
    /// Whether this process wrote it.
    pub ours: bool,
    pub changes: Vec<Change>,
    /// False if the log does not spell its changes out, so that a follower must reload.
    pub is_whole: bool,
}

/// Where the store stands.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Head {
    /// A running count of changed rows.
    pub changes: i64,
    /// The model that should be serving.
    pub active: Option<ModelKey>,
    pub pinned: bool,
    /// The running count when the active model read its rows.
    pub trained_changes: i64,
    /// When a model was last accepted.
    pub last_trained: Option<Time>,
    /// When a run last failed, lost its trainer, or had a part refused.
    pub last_failed: Option<Time>,
    /// Whether parts of an import have yet to be merged.
    pub is_importing: bool,
}

/// The locked counter. Its holder stamps the rows it changes with `position`, then calls [`Store::append`].
pub(super) struct Counter {
    pub position: i64,
    token: i64,
    /// The token before. Missing if that commit came while this one waited for the lock.
    last_token: Option<i64>,
    pub scale: Option<Scale>,
    /// The commit's time, which rows that come without one take too.
    pub now: Time,
}

impl Counter {
    /// The mark that this commit leads on from.
    pub(super) fn before(&self) -> Option<Mark> {
        Some(Mark { position: self.position - 1, token: self.last_token? })
    }

    /// That mark, and what a follower would read of the commit.
    pub(super) fn logged(&self, changes: Vec<Change>) -> Option<(Mark, Commit)> {
        let Self { position, token, now: time, .. } = *self;
        self.before().zip((!changes.is_empty()).then_some(Commit {
            mark: Mark { position, token },
            time,
            ours: true,
            changes,
            is_whole: true,
        }))
    }
}

impl Tx {
    /// Every write starts here: sequence values would commit out of order, and locking last would deadlock.
    pub(super) async fn lock_counter(&mut self) -> Result<Counter> {
        self.counter("{lock}").await
    }

    /// For work that only reads, before the counter is locked.
    pub(super) async fn read_counter(&mut self) -> Result<Counter> {
        self.counter("").await
    }

    async fn counter(&mut self, lock: &str) -> Result<Counter> {
        let sql = format!(
            "SELECT position, (SELECT token FROM tastemaker_log l WHERE l.position = s.position), scale
             FROM tastemaker_state s {lock}"
        );
        let (position, last_token, scale): (i64, _, Option<String>) = self.one(&sql, &[]).await?;
        let scale = scale.map(|text| text.parse()).transpose()?;
        Ok(Counter { position: position + 1, token: rand::random(), last_token, now: Time::now(), scale })
    }
}

impl Store {
    /// Logs a commit that changed `count` rows, and stores the counter, `along` with the commit's last statements.
    /// Without `changes`, followers reload.
    pub(super) async fn append(
        &self,
        tx: &mut Tx,
        counter: &Counter,
        count: u64,
        changes: Option<&[Change]>,
        along: &[(&str, &[Arg<'_>])],
    ) -> Result<()> {
        let (json, scale) = (changes.map(serde_json::to_string).transpose()?, counter.scale.map(String::from));
        let entry = [
            int(counter.position),
            int(counter.token),
            int(self.writer),
            int(counter.now.0),
            Arg::Text(json.as_deref()),
        ];
        let state = [int(counter.position), int(count as i64), Arg::Text(scale.as_deref())];
        let mentions = mentions(counter.position, changes.unwrap_or_default())?;
        let own = [
            ("INSERT INTO tastemaker_log VALUES ($1, $2, $3, $4, $5)", &entry[..]),
            ("UPDATE tastemaker_state SET position = $1, changes = changes + $2, scale = $3", &state),
            (INSERT_MENTIONS, &[text(&mentions)]),
        ];
        tx.execute_together(&[along, &own].concat()).await
    }

    pub async fn head(&self) -> Result<Head> {
        let (changes,) = self.fetch("SELECT changes FROM tastemaker_state", &[]).await?.pop().unwrap_or_default();
        let sql = "SELECT pinned, {now} - expires_at, expires_at FROM tastemaker_trainer";
        let (pinned, overdue, expiry): (Option<i64>, i64, i64) = self.fetch(sql, &[]).await?.pop().unwrap_or_default();
        let sql = "SELECT v.version, v.checksum, coalesce(v.changes, 0), trained, failed, running
                   FROM (SELECT max(finished_at) FILTER (WHERE state = 'ready') AS trained,
                                max(finished_at) FILTER (WHERE reason <> $2) AS failed, count(*) FILTER (WHERE state = 'running') AS running,
                                coalesce(max(version) FILTER (WHERE version = $1 AND checksum IS NOT NULL),
                                         max(version) FILTER (WHERE checksum IS NOT NULL)) AS active
                         FROM tastemaker_versions) runs LEFT JOIN tastemaker_versions v ON v.version = active";
        type Row = (Option<i64>, Option<i64>, i64, Option<i64>, Option<i64>, i64);
        let (version, checksum, trained_changes, trained, failed, running) =
            self.fetch::<Row>(sql, &[Arg::Int(pinned), text(SHUT_DOWN)]).await?.pop().unwrap_or_default();
        // A trainer that was killed leaves its run open, and nobody may be left to say so.
        let abandoned = (running > 0 && overdue > 0 && expiry > 0).then_some(expiry);
        Ok(Head {
            changes,
            active: version.zip(checksum).map(|(version, checksum)| ModelKey { version, checksum }),
            pinned: pinned.is_some(),
            trained_changes,
            last_trained: trained.map(Time),
            last_failed: failed.max(abandoned).map(Time),
            is_importing: self.next_part().await?.is_some(),
        })
    }

    /// Up to `count` commits after `mark`, or `None` if the log cannot lead on from it.
    pub async fn commits_after(&self, mark: Mark, count: usize) -> Result<Option<Vec<Commit>>> {
        let sql = "SELECT position, token, writer, committed_at, CASE WHEN position > $1 THEN changes END
                   FROM tastemaker_log WHERE position >= $1 ORDER BY position LIMIT $2";
        let rows: Vec<(i64, i64, i64, i64, Option<String>)> =
            self.fetch(sql, &[int(mark.position), int(count as i64 + 1)]).await?;
        let mut rows = rows.into_iter();
        if rows.next().is_none_or(|(position, token, ..)| Mark { position, token } != mark) {
            return Ok(None);
        }
        let commit = |(position, token, writer, time, json): (i64, i64, i64, i64, Option<String>)| {
            let changes: Option<Vec<Change>> = json.and_then(|json| serde_json::from_str(&json).ok());
            let (mark, is_whole) = (Mark { position, token }, changes.is_some());
            Commit {
                mark,
                time: Time(time),
                ours: writer == self.writer,
                changes: changes.unwrap_or_default(),
                is_whole,
            }
        };
        Ok(Some(rows.map(commit).collect()))
    }

    /// That of the latest commit.
    pub async fn last_mark(&self) -> Result<Mark> {
        let sql = "SELECT position, token FROM tastemaker_log ORDER BY position DESC LIMIT 1";
        let last = self.fetch(sql, &[]).await?.pop().map(|(position, token)| Mark { position, token });
        last.ok_or_else(|| super::Error::Corrupt("the log lacks the latest commit".into()))
    }

    /// Drops old entries, keeping the one that a follower of the rest stands on, and notes its time for `import --replace`.
    pub async fn prune_log(&self) -> Result<()> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(ALL_TABLES)).await?;
            let sql = "INSERT INTO tastemaker_history SELECT position, committed_at, 0 FROM tastemaker_log
                       WHERE position = (SELECT position FROM tastemaker_state)
                       AND committed_at > $1 + coalesce((SELECT committed_at FROM tastemaker_history ORDER BY position DESC LIMIT 1), 0)
                       ON CONFLICT DO NOTHING";
            if tx.execute(sql, &[int(HISTORY_MILLISECONDS)]).await? > 0 {
                let sql = "DELETE FROM tastemaker_history WHERE imported = 0 AND committed_at < {now} - $1";
                tx.execute(sql, &[int(KEEP_HISTORY_MILLISECONDS)]).await?;
            }
            let sql = "DELETE FROM tastemaker_log WHERE position < (SELECT min(position) - 1 FROM tastemaker_log, (SELECT position AS last FROM tastemaker_state) s
                       WHERE position = last OR (position > last - $1 AND committed_at > {now} - $2))
                       AND position <= (SELECT credited FROM tastemaker_outcomes)";
            tx.execute(sql, &[int(KEEP_COMMITS), int(KEEP_MILLISECONDS)]).await?;
            tx.prune_mentions().await?;
            tx.commit().await
        })
        .await
    }

    /// The stored scale. `None` until a rating or a setting fixes it.
    pub async fn scale(&self) -> Result<Option<Scale>> {
        let rows: Vec<(Option<String>,)> = self.fetch("SELECT scale FROM tastemaker_state", &[]).await?;
        Ok(rows.into_iter().find_map(|(scale,)| scale).map(|text| text.parse()).transpose()?)
    }

    /// Makes `scale` the store's, provided that every stored rating fits it. `None` keeps the stored one.
    pub async fn set_scale(&self, scale: Option<Scale>) -> Result<()> {
        let Some(scale) = scale else { return Ok(()) };
        if self.scale().await? == Some(scale) {
            return Ok(());
        }
        self.finish_imports().await?;
        let mut tx = self.begin(Purpose::Bulk).await?;
        let mut counter = tx.lock_counter().await?;
        let rescaled = tx.rescale(&mut counter, scale).await?;
        self.append(&mut tx, &counter, rescaled.into(), None, &[]).await?;
        tx.commit().await
    }
}

impl Tx {
    /// Sets the scale in the locked counter. Returns whether stored ratings now mean something else.
    pub(super) async fn rescale(&mut self, counter: &mut Counter, scale: Scale) -> Result<bool> {
        if counter.scale.replace(scale) == Some(scale) {
            return Ok(false);
        }
        let (low, high): (Option<f64>, Option<f64>) =
            self.one("SELECT min(rating), max(rating) FROM tastemaker_ratings", &[]).await?;
        match low.zip(high) {
            Some((low, high)) if low < scale.low() || high > scale.high() => {
                let message = format!("the scale cannot become {scale}: stored ratings run from {low} to {high}");
                Err(Invalid::new("invalid_scale", message).into())
            }
            range => Ok(range.is_some()),
        }
    }
}
