//! Merges one id into another user, and makes later writes follow.

use foldhash::{HashMap, HashSet};

use super::{
    Result,
    connection::{Tx, int, rows, text},
    rows::{self, INTERACTION_COLUMNS, UNDATED},
    write::Writing,
};
use crate::domain::{Attributes, Change, Digest, Edit, Entity, Id, Invalid, Merge, Patch, quoted};

/// Ids looked up in one statement.
const BATCH: usize = 50_000;

fn already_merged(id: &Id, advice: &str) -> Invalid {
    Invalid::new("conflict", format!("{} has been merged into another user{advice}", quoted(id.as_str())))
}

impl Tx {
    /// Those of the ids that were merged, each with the user whom it stands for.
    pub(super) async fn owners(&mut self, ids: impl IntoIterator<Item = &Id>) -> Result<HashMap<Id, Id>> {
        let sql = "SELECT merged_id, user_id FROM {rows} CROSS JOIN tastemaker_merges WHERE merged_id = value->>0";
        let (ids, mut owners) =
            (Vec::from_iter(HashSet::from_iter(ids.into_iter().map(|id| [id]))), HashMap::default());
        for batch in ids.chunks(BATCH) {
            let found: Vec<(String, String)> = self.all(sql, &[text(&rows(batch)?)]).await?;
            owners.extend(found.iter().map(|(merged, user)| (Id::trusted(merged), Id::trusted(user))));
        }
        Ok(owners)
    }

    pub(super) async fn merged_into(&mut self, user: &Id) -> Result<Vec<Id>> {
        let sql = "SELECT merged_id FROM tastemaker_merges WHERE user_id = $1 ORDER BY merged_id";
        Ok(self.all::<(String,)>(sql, &[text(user.as_str())]).await?.iter().map(|(id,)| Id::trusted(id)).collect())
    }
}

impl Writing<'_> {
    /// The edits that name a merged id, by their place, as edits of the user whom it stands for.
    pub(super) async fn redirect(&mut self, edits: &[&Edit]) -> Result<HashMap<usize, Edit>> {
        let unknown =
            edits.iter().flat_map(|edit| edit.users()).filter(|user| !self.known.ids.contains(&(Entity::User, user)));
        let unknown: Vec<&Id> = unknown.collect();
        let owners = self.tx.owners(unknown).await?;
        let affected = edits
            .iter()
            .enumerate()
            .filter(|(_, edit)| !owners.is_empty() && edit.users().any(|user| owners.contains_key(user)));
        let redirected = |(place, &edit): (usize, &&Edit)| {
            let mut edit = edit.clone();
            edit.users_mut().for_each(|user| *user = owners.get(user).unwrap_or(user).clone());
            (place, edit)
        };
        Ok(affected.map(redirected).collect())
    }

    /// Before a user's deletion. Returns the ids that stood for them.
    pub(super) async fn unmerge(&mut self, user: &Id) -> Result<Vec<Id>> {
        if !self.tx.owners([user]).await?.is_empty() {
            return Err(already_merged(user, ": delete that one, which covers this id too").into());
        }
        self.tx.lock_outcomes().await?;
        let merged = self.tx.merged_into(user).await?;
        self.tx.execute("DELETE FROM tastemaker_merges WHERE user_id = $1", &[text(user.as_str())]).await?;
        Ok(merged)
    }

    /// Returns the merge and then the rows that changed, or nothing if it was done before. `into` is no merged id.
    pub(super) async fn merge(&mut self, from: &Id, into: &Id) -> Result<Vec<Change>> {
        match self.tx.owners([from]).await?.get(from) {
            owner if owner.unwrap_or(from) == into => return Ok(Vec::new()),
            Some(_) => return Err(already_merged(from, "").into()),
            None => self.known = Default::default(),
        }
        let ids = [text(from.as_str()), text(into.as_str())];
        self.tx.lock_outcomes().await?;
        let lot = self.tx.lot_after_merge(from, into).await?;
        self.tx.move_outcomes(from, into).await?;
        let with_lot = [ids[0], ids[1], int(lot.0)];
        self.tx
            .execute("UPDATE tastemaker_merges SET user_id = $2, lot = $3 WHERE user_id IN ($1, $2)", &with_lot)
            .await?;
        self.tx.execute("INSERT INTO tastemaker_merges VALUES ($1, $2, $3)", &with_lot).await?;
        let mut changes = vec![Change::Merged(Merge { from: from.clone(), into: into.clone(), lot })];
        changes.extend(self.move_attributes(from, into).await?);
        changes.extend(self.move_rows(from, into).await?);
        Ok(changes)
    }

    /// The user's own attributes win.
    async fn move_attributes(&mut self, from: &Id, into: &Id) -> Result<Option<Change>> {
        let sql = "SELECT id, attributes FROM tastemaker_users WHERE id IN ($1, $2)";
        let mut found: Vec<(String, String)> = self.tx.all(sql, &[text(from.as_str()), text(into.as_str())]).await?;
        found.sort_by_key(|(id, _)| id == into.as_str());
        let all = found.iter().flat_map(|(_, json)| Attributes::trusted(json).to_map()).collect();
        self.tx.execute("DELETE FROM tastemaker_users WHERE id = $1", &[text(from.as_str())]).await?;
        Ok(self.describe(Entity::User, false, &[(into, &Patch::new(all, &self.store.limits)?)]).await?.pop().flatten())
    }

    /// Of two ratings the later wins, and otherwise the user's own row. What the user has deleted since stays deleted.
    async fn move_rows(&mut self, from: &Id, into: &Id) -> Result<Vec<Change>> {
        let (tx, args) = (&mut self.tx, [text(from.as_str()), text(into.as_str()), int(self.counter.position)]);
        let outlasts = |table: &str, time: &str| {
            format!(
                "NOT EXISTS (SELECT 1 FROM tastemaker_removals r WHERE r.user_id = $2 AND r.other_id = item_id
                             AND removed_from = '{table}' AND removed_at >= coalesce({time}, {UNDATED}))"
            )
        };
        let sql = format!(
            "INSERT INTO tastemaker_ratings AS t SELECT $2, item_id, rating, rated_at, $3 FROM tastemaker_ratings
             WHERE user_id = $1 AND {} ON CONFLICT (user_id, item_id) DO UPDATE
             SET rating = excluded.rating, rated_at = excluded.rated_at, position = $3
             WHERE excluded.rated_at > coalesce(t.rated_at, {UNDATED}) RETURNING user_id, item_id, rating + 0.0, rated_at",
            outlasts("ratings", "rated_at")
        );
        let mut changes = Vec::from_iter(tx.all(&sql, &args).await?.into_iter().map(rows::rating).map(Change::Rated));
        let sql = format!(
            "INSERT INTO tastemaker_interactions ({INTERACTION_COLUMNS}, position)
             SELECT $2, item_id, kind, happened_at, quantity, revenue, $3 FROM tastemaker_interactions WHERE user_id = $1 AND {}
             ON CONFLICT DO NOTHING RETURNING user_id, item_id, kind, happened_at, quantity + 0.0, revenue + 0.0",
            outlasts("interactions", "happened_at")
        );
        changes.extend(tx.all(&sql, &args).await?.into_iter().map(rows::interaction::<String>).map(Change::Interacted));
        for (ends, own, other) in [("$2, trustee", "truster", "trustee"), ("truster, $2", "trustee", "truster")] {
            let sql = format!(
                "INSERT INTO tastemaker_trust SELECT {ends}, weight, $3 FROM tastemaker_trust WHERE {own} = $1 AND {other} <> $2
                 ON CONFLICT DO NOTHING RETURNING truster, trustee, weight + 0.0"
            );
            changes.extend(tx.all(&sql, &args).await?.into_iter().map(rows::edge).map(Change::Trusted));
        }
        let sql = "INSERT INTO tastemaker_removals SELECT $2, other_id, removed_from, position, removed_at
                   FROM tastemaker_removals WHERE user_id = $1 ON CONFLICT DO NOTHING";
        tx.execute(sql, &args[..2]).await?;
        for rows in [
            "ratings WHERE user_id = $1",
            "interactions WHERE user_id = $1",
            "trust WHERE truster = $1",
            "trust WHERE trustee = $1",
            "removals WHERE user_id = $1",
            "removals WHERE other_id = $1 AND removed_from = 'trust'",
        ] {
            tx.execute(&format!("DELETE FROM tastemaker_{rows}"), &args[..1]).await?;
        }
        Ok(changes)
    }
}

pub(super) fn merge_of((from, into, lot): (String, String, i64)) -> Merge {
    Merge { from: Id::trusted(&from), into: Id::trusted(&into), lot: Digest(lot) }
}
