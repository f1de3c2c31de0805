//! Applies requests' edits in an open transaction, and logs what really changed.

use std::{collections::BTreeMap, mem::discriminant};

use foldhash::{HashMap, HashSet};

use super::{
    Commit, Error, KnownRows, Mark, Result, Store,
    connection::{Arg, Tx, int, rows, text},
    log::Counter,
    mentions::without,
    transaction::{ALL_TABLES, EVENT_TABLES, Purpose},
};
use crate::domain::{Change, Edge, Edit, Entity, Erasure, Id, Interaction, Rating, Scale, Time};

/// What became of one edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Changed,
    /// A repeat, older than the stored row, or the deletion of nothing.
    Unchanged,
    /// Left out, since it would undo a later deletion.
    Ignored,
}

#[derive(Debug)]
pub struct Written {
    pub outcomes: Vec<Outcome>,
    /// A follower at this mark can apply the commit without reading it back.
    pub logged: Option<(Mark, Commit)>,
}

pub(super) fn table(entity: Entity) -> &'static str {
    match entity {
        Entity::User => "tastemaker_users",
        Entity::Item => "tastemaker_items",
    }
}

/// An open write. Edits of one kind go to the database together: one query reads their rows and one writes them.
pub(super) struct Writing<'a> {
    pub store: &'a Store,
    pub tx: Tx,
    pub counter: Counter,
    /// Queries with their rows, which wait to be sent together.
    upserts: Vec<(String, String)>,
    pub known: KnownRows<'a>,
    /// Each length of an embedding that has been written, with one of its items.
    pub embeddings: BTreeMap<usize, Id>,
}

/// For each edit of a run, what it changed.
pub(super) type Outcomes = Vec<Option<Change>>;

/// Deletions and replacements go alone, since they decide whether later edits of their user count.
fn same_run(a: &&Edit, b: &&Edit) -> bool {
    match (a, b) {
        (Edit::Describe { entity: a, replace: false, .. }, Edit::Describe { entity: b, replace: false, .. }) => a == b,
        (Edit::Rate(_) | Edit::Interact(_) | Edit::Trust(_), _) => discriminant(*a) == discriminant(*b),
        _ => false,
    }
}

macro_rules! payloads {
    ($run:expr, $pattern:pat => $payload:expr) => {
        $run.iter().filter_map(|edit| if let $pattern = edit { Some($payload) } else { None }).collect::<Vec<_>>()
    };
}

impl Store {
    /// Stores all of the edits, in order, or none.
    pub async fn write(&self, edits: &[&Edit]) -> Result<Written> {
        self.write_knowing(edits, KnownRows::default()).await
    }

    /// The same, without looking up the rows that the caller knows.
    pub async fn write_knowing<'a>(&self, edits: &[&'a Edit], known: KnownRows<'a>) -> Result<Written> {
        let mut writing = self
            .promptly(async {
                let are_events = edits.iter().all(|edit| matches!(edit, Edit::Rate(_) | Edit::Interact(_)));
                let mut tx = self.begin(Purpose::Write(if are_events { EVENT_TABLES } else { ALL_TABLES })).await?;
                let counter = tx.lock_counter().await?;
                Ok(Writing::new(self, tx, counter))
            })
            .await?;
        if writing.counter.before() == Some(known.mark) {
            writing.known = known;
        }
        let redirected = self.promptly(writing.redirect(edits)).await?;
        let edits: Vec<&Edit> =
            edits.iter().zip(0..).map(|(&edit, place)| redirected.get(&place).unwrap_or(edit)).collect();
        let late = |_| Error::Unavailable("the write took longer than limits.request_time".into());
        let written = tokio::time::timeout(self.limits.request_time.unsigned_abs(), writing.apply(&edits))
            .await
            .map_err(late)??;
        tokio::time::timeout(self.timeout(), writing.tx.commit()).await.map_err(|_| Error::OutcomeUnknown)??;
        Ok(written)
    }
}

impl<'a> Writing<'a> {
    pub(super) fn new(store: &'a Store, tx: Tx, counter: Counter) -> Self {
        Self { store, tx, counter, upserts: Vec::new(), known: KnownRows::default(), embeddings: BTreeMap::new() }
    }

    async fn apply(&mut self, edits: &[&'a Edit]) -> Result<Written> {
        let (mut changed, mut changes, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        for run in edits.chunk_by(same_run) {
            self.send_upserts(None).await?;
            let admitted = self.admit(run).await?;
            let run: Vec<&Edit> =
                run.iter().zip(&admitted).filter_map(|(edit, admitted)| admitted.then_some(*edit)).collect();
            let outcomes = match run.first() {
                None => Vec::new(),
                Some(Edit::Rate(_)) => self.rate(&payloads!(run, Edit::Rate(rating) => rating)).await?,
                Some(Edit::Interact(_)) => {
                    self.interact(&payloads!(run, Edit::Interact(interaction) => interaction)).await?
                }
                Some(Edit::Trust(_)) => self.trust(&payloads!(run, Edit::Trust(edge) => edge)).await?,
                Some(Edit::Describe { entity, replace, .. }) => {
                    self.describe(*entity, *replace, &payloads!(run, Edit::Describe { id, patch, .. } => (id, patch)))
                        .await?
                }
                Some(Edit::Unrate { user, item }) => {
                    let change = Change::Unrated { user: user.clone(), item: item.clone() };
                    self.remove("ratings", [user, item], change).await?
                }
                Some(Edit::Uninteract { user, item }) => {
                    let change = Change::Uninteracted { user: user.clone(), item: item.clone() };
                    self.remove("interactions", [user, item], change).await?
                }
                Some(Edit::Untrust { truster, trustee }) => {
                    let change = Change::Untrusted { truster: truster.clone(), trustee: trustee.clone() };
                    self.remove("trust", [truster, trustee], change).await?
                }
                Some(Edit::Readmit { user, .. }) => vec![self.readmit(user).await?],
                Some(Edit::Delete { entity, id }) => {
                    if *entity == Entity::User {
                        for merged in self.unmerge(id).await? {
                            changes = without(changes, &merged);
                            changes.push(self.erase(&merged, self.counter.now).await?);
                        }
                        changes = without(changes, id);
                    }
                    vec![self.delete(*entity, id).await?]
                }
                Some(Edit::Merge { from, into }) => {
                    moved = self.merge(from, into).await?;
                    vec![(!moved.is_empty()).then(|| moved.remove(0))]
                }
            };
            self.create_named(&outcomes)?;
            let mut outcomes = outcomes.into_iter();
            for admitted in admitted {
                let change = if admitted { outcomes.next().flatten() } else { None };
                changed.push(match change {
                    Some(_) => Outcome::Changed,
                    None if admitted => Outcome::Unchanged,
                    None => Outcome::Ignored,
                });
                changes.extend(change);
            }
        }
        changes.append(&mut moved);
        self.check_embeddings().await?;
        self.send_upserts(Some(&changes[..]).filter(|changes| !changes.is_empty())).await?;
        Ok(Written { outcomes: changed, logged: self.counter.logged(changes) })
    }

    async fn rate(&mut self, ratings: &[&'a Rating]) -> Result<Outcomes> {
        let scale = *self.counter.scale.get_or_insert(Scale::STARS);
        let sql = "SELECT user_id, item_id, rating, rated_at FROM {rows} CROSS JOIN tastemaker_ratings WHERE user_id = value->>0 AND item_id = value->>1";
        let pairs: HashSet<_> = ratings.iter().map(|rating| (&rating.user, &rating.item)).collect();
        let unknown: Vec<_> = pairs.into_iter().filter(|pair| !self.known.unrated.remove(pair)).collect();
        let found: Vec<(String, String, f64, Option<i64>)> =
            if unknown.is_empty() { Vec::new() } else { self.tx.all(sql, &[text(&rows(unknown)?)]).await? };
        let mut stored: HashMap<_, _> =
            found.iter().map(|(user, item, value, time)| ((&**user, &**item), (*value, time.map(Time)))).collect();
        let (mut outcomes, mut writes) = (Vec::new(), HashMap::default());
        // Of a pair's undated rows only the last counts, or a retry would go through the earlier values again.
        let last_undated: HashMap<_, _> = ratings
            .iter()
            .enumerate()
            .filter(|(_, rating)| rating.time.is_none())
            .map(|(index, rating)| ((&rating.user, &rating.item), index))
            .collect();
        for (index, rating) in ratings.iter().enumerate() {
            // An import may have changed the scale since the request was checked.
            scale.check(rating.value)?;
            let key = (rating.user.as_str(), rating.item.as_str());
            let counts = rating.time.is_some() || last_undated[&(&rating.user, &rating.item)] == index;
            let time = rating.time_to_store(stored.get(&key).copied(), self.counter.now).filter(|_| counts);
            if time.is_some() {
                stored.insert(key, (rating.value, time));
                writes.insert(key, (key.0, key.1, rating.value, time));
            }
            outcomes.push(time.map(|_| Change::Rated(Rating { time, ..(*rating).clone() })));
        }
        let insert = "INSERT INTO tastemaker_ratings (user_id, item_id, rating, rated_at, position)
                      SELECT value->>0, value->>1, CAST(value->>2 AS DOUBLE PRECISION), CAST(value->>3 AS BIGINT), $2 FROM {rows}";
        let replace = "WHERE true ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at, position = $2";
        // Most ratings are new, and a plain insert saves searching the index for a conflict.
        let again: Vec<_> = found.iter().filter_map(|(user, item, ..)| writes.remove(&(&**user, &**item))).collect();
        self.upsert(&format!("{insert} {replace}"), again.into_iter())?;
        self.upsert(insert, writes.into_values())?;
        Ok(outcomes)
    }

    async fn trust(&mut self, edges: &[&Edge]) -> Result<Outcomes> {
        let sql = "SELECT truster, trustee, weight FROM {rows} CROSS JOIN tastemaker_trust WHERE truster = value->>0 AND trustee = value->>1";
        let found: Vec<(String, String, f64)> =
            self.tx.all(sql, &[text(&rows(edges.iter().map(|e| (&e.truster, &e.trustee)))?)]).await?;
        let mut stored: HashMap<_, _> =
            found.iter().map(|(truster, trustee, weight)| ((&**truster, &**trustee), *weight)).collect();
        let (mut outcomes, mut writes) = (Vec::new(), HashMap::default());
        for edge in edges {
            let key = (edge.truster.as_str(), edge.trustee.as_str());
            // A merge may have made both ends one user.
            let differs = key.0 != key.1 && stored.insert(key, edge.weight) != Some(edge.weight);
            if differs {
                writes.insert(key, (key.0, key.1, edge.weight));
            }
            outcomes.push(differs.then(|| Change::Trusted((*edge).clone())));
        }
        let sql = "INSERT INTO tastemaker_trust (truster, trustee, weight, position)
                   SELECT value->>0, value->>1, CAST(value->>2 AS DOUBLE PRECISION), $2 FROM {rows} WHERE true
                   ON CONFLICT (truster, trustee) DO UPDATE SET weight = excluded.weight, position = $2";
        self.upsert(sql, writes.into_values())?;
        Ok(outcomes)
    }

    async fn readmit(&mut self, user: &Id) -> Result<Option<Change>> {
        let sql = "INSERT INTO tastemaker_users VALUES ($1, '{}', $2) ON CONFLICT DO NOTHING";
        let created = self.tx.execute(sql, &[text(user.as_str()), int(self.counter.position)]).await?;
        Ok((created > 0).then(|| Change::Named { entity: Entity::User, id: user.clone() }))
    }

    async fn remove(&mut self, from: &str, key: [&Id; 2], change: Change) -> Result<Outcomes> {
        let columns = if from == "trust" { "truster, trustee" } else { "user_id, item_id" };
        let key = key.map(Id::as_str);
        let Some(time) = self.delete_rows(from, &format!("({columns}) = ($1, $2)"), &key.map(text)).await? else {
            return Ok(vec![None]);
        };
        self.note_removal(from, key, time).await?;
        Ok(vec![Some(change)])
    }

    /// The time of the deletion, if there were such rows. It is no earlier than any of theirs, or the repeat of an event
    /// from a clock that runs ahead would pass for a new one.
    async fn delete_rows(&mut self, from: &str, condition: &str, args: &[Arg<'_>]) -> Result<Option<Time>> {
        let time = match from {
            "ratings" => "rated_at",
            "interactions" => "happened_at",
            _ => "CAST(NULL AS BIGINT)",
        };
        let sql = format!("DELETE FROM tastemaker_{from} WHERE {condition} RETURNING {time}");
        let times: Vec<(Option<i64>,)> = self.tx.all(&sql, args).await?;
        Ok(times.into_iter().map(|(time,)| self.counter.now.max(Time(time.unwrap_or_default()))).max())
    }

    /// So that neither an older event nor an older dump undoes it.
    async fn note_removal(&mut self, from: &str, [user, other]: [&str; 2], time: Time) -> Result<()> {
        let sql = "INSERT INTO tastemaker_removals AS t VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (user_id, other_id, removed_from) DO UPDATE
                   SET position = $4, removed_at = CASE WHEN t.removed_at > $5 THEN t.removed_at ELSE $5 END";
        let args = [text(user), text(other), text(from), int(self.counter.position), int(time.0)];
        self.tx.execute(sql, &args).await.map(drop)
    }

    async fn delete(&mut self, entity: Entity, id: &Id) -> Result<Option<Change>> {
        let key = [text(id.as_str())];
        self.known.ids.clear();
        let mut found = self.tx.execute(&format!("DELETE FROM {} WHERE id = $1", table(entity)), &key).await?;
        if entity == Entity::User {
            // These may name a user whom `import --replace` has dropped. The erasure takes their place.
            for naming in ["user_id = $1", "other_id = $1 AND removed_from = 'trust'"] {
                found += self.tx.execute(&format!("DELETE FROM tastemaker_removals WHERE {naming}"), &key).await?;
            }
            found += self.tx.forget_outcomes(id).await?;
        } else {
            self.tx.lock_outcomes().await?;
            self.tx.execute("DELETE FROM tastemaker_trials WHERE item_id = $1", &key).await?;
        }
        if found == 0 {
            return Ok(None);
        }
        let (mut time, condition) = (self.counter.now, format!("{}_id = $1", entity.name()));
        for from in ["ratings", "interactions"] {
            time = time.max(self.delete_rows(from, &condition, &key).await?.unwrap_or_default());
        }
        if entity == Entity::Item {
            self.note_removal("items", ["", id.as_str()], time).await?;
            return Ok(Some(Change::ItemDeleted(id.clone())));
        }
        for end in ["truster", "trustee"] {
            self.tx.execute(&format!("DELETE FROM tastemaker_trust WHERE {end} = $1"), &key).await?;
        }
        self.erase(id, time).await.map(Some)
    }

    /// For an id that has no rows left.
    async fn erase(&mut self, id: &Id, time: Time) -> Result<Change> {
        self.tx.purge_log(id).await?;
        let erasure = Erasure { digest: id.digest(), time, position: self.counter.position };
        let sql = "INSERT INTO tastemaker_erasures VALUES ($1, $2, $3) ON CONFLICT (digest) DO UPDATE SET erased_at = $2, position = $3";
        self.tx.execute(sql, &[int(erasure.digest.0), int(erasure.time.0), int(erasure.position)]).await?;
        Ok(Change::UserErased(erasure))
    }

    /// A rating, an interaction or an edge creates the users and items that it names.
    fn create_named(&mut self, outcomes: &Outcomes) -> Result<()> {
        let (mut users, mut items) = (HashSet::default(), HashSet::default());
        for change in outcomes.iter().flatten() {
            if let Change::Rated(Rating { item, .. }) | Change::Interacted(Interaction { item, .. }) = change {
                items.insert([item]);
            }
            if matches!(change, Change::Rated(_) | Change::Interacted(_) | Change::Trusted(_)) {
                users.extend(change.users().map(|user| [user]));
            }
        }
        for (entity, mut ids) in [(Entity::User, users), (Entity::Item, items)] {
            ids.retain(|[id]| !self.known.ids.contains(&(entity, id)));
            let table = table(entity);
            let sql = format!(
                "INSERT INTO {table} (id, attributes, position) SELECT value->>0, '{{}}', $2 FROM {{rows}} WHERE true ON CONFLICT DO NOTHING"
            );
            self.upsert(&sql, ids.into_iter())?;
        }
        Ok(())
    }

    pub(super) fn upsert(
        &mut self,
        sql: &str,
        writes: impl ExactSizeIterator<Item = impl serde::Serialize>,
    ) -> Result<()> {
        if writes.len() > 0 {
            self.upserts.push((sql.into(), rows(writes)?));
        }
        Ok(())
    }

    /// With `changes`, it logs the commit too.
    pub(super) async fn send_upserts(&mut self, changes: Option<&[Change]>) -> Result<()> {
        let upserts = std::mem::take(&mut self.upserts);
        let args: Vec<_> = upserts.iter().map(|(_, rows)| [text(rows), int(self.counter.position)]).collect();
        let statements: Vec<_> = upserts.iter().zip(&args).map(|((sql, _), args)| (sql.as_str(), &args[..])).collect();
        match changes {
            Some(all) => self.store.append(&mut self.tx, &self.counter, all.len() as u64, changes, &statements).await,
            None => self.tx.execute_together(&statements).await,
        }
    }
}
