//! Turns away the edits that would undo a deletion which came after them.

use foldhash::{HashMap, HashSet};

use super::{
    Result,
    connection::{rows, text},
    write::Writing,
};
use crate::domain::{Edit, Entity, Id, Time};

/// The time that an edit claims, and the keys in `tastemaker_removals` of the deletions that may outlast it.
fn dated(edit: &Edit) -> Option<(Time, [[&str; 3]; 2])> {
    let (from, user, item, time) = match edit {
        Edit::Rate(row) => ("ratings", &row.user, &row.item, row.time?),
        Edit::Interact(row) => ("interactions", &row.user, &row.item, row.time?),
        _ => return None,
    };
    Some((time, [[user.as_str(), item.as_str(), from], ["", item.as_str(), "items"]]))
}

impl Writing<'_> {
    /// Whether each edit counts.
    pub(super) async fn admit(&mut self, run: &[&Edit]) -> Result<Vec<bool>> {
        let (by_user, by_row) = (self.follows_erasures(run).await?, self.follows_removals(run).await?);
        Ok(by_user.into_iter().zip(by_row).map(|(by_user, by_row)| by_user && by_row).collect())
    }

    /// False for an event dated before the deletion of its row or its item. An undated one happens now.
    async fn follows_removals(&mut self, run: &[&Edit]) -> Result<Vec<bool>> {
        let keys: HashSet<_> = run.iter().filter_map(|edit| dated(edit)).flat_map(|(_, keys)| keys).collect();
        if keys.is_empty() {
            return Ok(vec![true; run.len()]);
        }
        let sql = "SELECT user_id, other_id, removed_from, removed_at FROM {rows} CROSS JOIN tastemaker_removals
                   WHERE user_id = value->>0 AND other_id = value->>1 AND removed_from = value->>2";
        let found: Vec<(String, String, String, i64)> = self.tx.all(sql, &[text(&rows(keys)?)]).await?;
        let removed: HashMap<[&str; 3], Time> =
            found.iter().map(|(user, item, from, time)| ([&**user, item, from], Time(*time))).collect();
        let follows = |edit: &&Edit| {
            dated(edit).is_none_or(|(time, keys)| keys.iter().filter_map(|key| removed.get(key)).all(|&at| time > at))
        };
        Ok(run.iter().map(follows).collect())
    }

    /// False for what may be a late retry for an erased user: anything dated before the erasure, and anything undated
    /// during the grace period, until the user is created anew.
    async fn follows_erasures(&mut self, run: &[&Edit]) -> Result<Vec<bool>> {
        let users = run.iter().flat_map(|edit| edit.creates().0).flatten();
        let users: HashSet<&Id> = users.filter(|user| !self.known.ids.contains(&(Entity::User, user))).collect();
        if users.is_empty() || matches!(run, [Edit::Describe { replace: true, .. }]) {
            return Ok(vec![true; run.len()]);
        }
        let sql = "SELECT value->>0, erased_at, (SELECT count(*) FROM tastemaker_users WHERE id = value->>0)
                   FROM {rows} CROSS JOIN tastemaker_erasures WHERE digest = CAST(value->>1 AS BIGINT)";
        let found: Vec<(String, i64, i64)> =
            self.tx.all(sql, &[text(&rows(users.iter().map(|id| (id, id.digest())))?)]).await?;
        let erased: HashMap<&str, (Time, bool)> =
            found.iter().map(|(id, time, back)| (id.as_str(), (Time(*time), *back > 0))).collect();
        let admits = |edit: &&Edit| {
            let (users, time) = edit.creates();
            users.into_iter().flatten().filter_map(|id| erased.get(id.as_str())).all(|&(erased_at, back)| match time {
                Some(time) => time > erased_at,
                None => back || self.counter.now > erased_at.plus(self.store.settings.erasure_grace),
            })
        };
        Ok(run.iter().map(admits).collect())
    }
}
