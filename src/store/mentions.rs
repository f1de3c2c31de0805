//! Finds the log entries that name a user, and takes the user out of them.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{
    Result,
    connection::{Tx, int, rows, text},
};
use crate::domain::{
    Change,
    Entity::{Item, User},
    Id,
};

/// Positions in a segment. A full log has about a hundred, and a user is looked up in each.
const SEGMENT: i64 = 1024;

/// Takes the result of [`mentions`].
pub(super) const INSERT_MENTIONS: &str = "INSERT INTO tastemaker_mentions
    SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), CAST(value->>2 AS BIGINT) FROM {rows}";

/// A row for each user whom the entry at `position` names.
pub(super) fn mentions(position: i64, changes: &[Change]) -> Result<String> {
    let users: HashSet<&Id> = changes.iter().flat_map(Change::users).collect();
    let digests: BTreeSet<i64> = users.into_iter().map(|user| user.digest().0).collect();
    rows(digests.into_iter().map(|digest| [position / SEGMENT, digest, position]))
}

impl Tx {
    /// Takes a user out of earlier entries. A follower that has yet to read those is about to erase the user anyway.
    pub(super) async fn purge_log(&mut self, user: &Id) -> Result<()> {
        let ends = "SELECT (SELECT min(position) FROM tastemaker_log), position FROM tastemaker_state";
        let (first, last): (i64, i64) = self.one(ends, &[]).await?;
        let segments = rows((first / SEGMENT..=last / SEGMENT).map(|segment| [segment]))?;
        let sql = "DELETE FROM tastemaker_mentions
                   WHERE (segment, digest) IN (SELECT CAST(value->>0 AS BIGINT), $2 FROM {rows}) RETURNING position";
        let positions: Vec<(i64,)> = self.all(sql, &[text(&segments), int(user.digest().0)]).await?;
        let sql =
            "SELECT position, changes FROM {rows} CROSS JOIN tastemaker_log WHERE position = CAST(value->>0 AS BIGINT)";
        for (position, json) in self.all::<(i64, String)>(sql, &[text(&rows(positions)?)]).await? {
            let json = serde_json::to_string(&without(serde_json::from_str(&json)?, user))?;
            self.execute("UPDATE tastemaker_log SET changes = $1 WHERE position = $2", &[text(&json), int(position)])
                .await?;
        }
        Ok(())
    }

    /// Drops the segments that the log has left behind.
    pub(super) async fn prune_mentions(&mut self) -> Result<()> {
        let sql = "DELETE FROM tastemaker_mentions WHERE segment < (SELECT min(position) FROM tastemaker_log) / $1";
        self.execute(sql, &[int(SEGMENT)]).await.map(drop)
    }
}

/// Drops the changes that name `user`, but still creates the items and the other users that they created.
pub(super) fn without(changes: Vec<Change>, user: &Id) -> Vec<Change> {
    let named = |entity, id: &Id| Some(Change::Named { entity, id: id.clone() });
    let scrub = |change: Change| match &change {
        _ if change.users().all(|named| named != user) => Some(change),
        Change::Rated(rating) => named(Item, &rating.item),
        Change::Interacted(interaction) => named(Item, &interaction.item),
        Change::Merged(merge) if merge.from == *user => named(User, &merge.into),
        Change::Trusted(edge) => named(User, if edge.truster == *user { &edge.trustee } else { &edge.truster }),
        _ => None,
    };
    changes.into_iter().filter_map(scrub).collect()
}
