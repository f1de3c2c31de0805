//! Impressions, and what is credited to them. They have a lock of their own, so other writes do not wait for them.

mod credits;
mod impressions;
mod participants;
mod totals;

pub use impressions::{Batch, Shown};

use super::{
    Result, Store,
    connection::{Tx, int, text},
    transaction::{ALL_TABLES, Purpose},
};
use crate::{
    domain::{Id, Time},
    outcomes::Settings,
    steering::Steering,
};

/// Rows of one table that one transaction prunes.
const PRUNED_AT_ONCE: i64 = 5000;
const USER_TABLES: [&str; 3] = ["tastemaker_impressions", "tastemaker_credits", "tastemaker_participants"];

/// How far impressions and their credits have got.
pub(super) struct Cursors {
    batch: i64,
    credited: i64,
}

impl Tx {
    /// A write that needs both takes the counter first.
    pub(super) async fn lock_outcomes(&mut self) -> Result<Cursors> {
        let (batch, credited) = self.one("SELECT batch, credited FROM tastemaker_outcomes {lock}", &[]).await?;
        Ok(Cursors { batch, credited })
    }

    /// The totals name nobody, and stay. Returns how many rows went.
    pub(super) async fn forget_outcomes(&mut self, user: &Id) -> Result<u64> {
        let mut rows = 0;
        for table in USER_TABLES {
            rows += self.execute(&format!("DELETE FROM {table} WHERE user_id = $1"), &[text(user.as_str())]).await?;
        }
        Ok(rows)
    }

    /// In an experiment that both took part in, the user keeps their own variant.
    pub(super) async fn move_outcomes(&mut self, from: &Id, into: &Id) -> Result<()> {
        for sql in [
            "UPDATE tastemaker_impressions SET user_id = $2 WHERE user_id = $1",
            "INSERT INTO tastemaker_credits SELECT $2, item_id, kind, occasion, scenario, shown_at, conversions, revenue
             FROM tastemaker_credits WHERE user_id = $1 ON CONFLICT DO NOTHING",
            "INSERT INTO tastemaker_participants AS t SELECT run, $2, variant, first_at FROM tastemaker_participants WHERE user_id = $1
             ON CONFLICT (run, user_id) DO UPDATE SET first_at = excluded.first_at
             WHERE excluded.variant = t.variant AND excluded.first_at < t.first_at",
        ] {
            self.execute(sql, &[text(from.as_str()), text(into.as_str())]).await?;
        }
        self.forget_outcomes(from).await.map(drop)
    }
}

impl Store {
    /// Drops some of the raw rows that are past their time. Returns whether there may be more.
    pub async fn prune_outcomes(&self, settings: &Settings) -> Result<bool> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(ALL_TABLES)).await?;
            tx.lock_outcomes().await?;
            let args = [int(Time::now().plus(-settings.keep).0), int(PRUNED_AT_ONCE)];
            let sql = "DELETE FROM tastemaker_impressions WHERE (batch, line) IN (SELECT batch, line FROM
                       (SELECT batch, line, shown_at FROM tastemaker_impressions ORDER BY batch, line LIMIT $2) oldest WHERE shown_at < $1)";
            let mut pruned = tx.execute(sql, &args).await?;
            let sql = "DELETE FROM tastemaker_credits WHERE (user_id, item_id, kind, occasion) IN
                       (SELECT user_id, item_id, kind, occasion FROM tastemaker_credits WHERE shown_at < $1 LIMIT $2)";
            pruned += tx.execute(sql, &args).await?;
            let steering = Steering::new(&tx.definitions().await?);
            let mut run = -1;
            while let (Some(next),) = tx.one("SELECT min(run) FROM tastemaker_participants WHERE run > $1", &[int(run)]).await? {
                run = next;
                if steering.running().all(|(_, experiment)| experiment.run != run) {
                    let sql = "DELETE FROM tastemaker_participants WHERE run = $1
                               AND user_id IN (SELECT user_id FROM tastemaker_participants WHERE run = $1 LIMIT $2)";
                    pruned += tx.execute(sql, &[int(run), args[1]]).await?;
                }
            }
            tx.commit().await.map(|()| pruned >= PRUNED_AT_ONCE as u64)
        })
        .await
    }
}
