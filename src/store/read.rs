//! Reads rows: all of them from one consistent view, or a page of one user's.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use sqlx::{AssertSqlSafe, FromRow, Row};

use super::{
    Error, Mark, Result, Store,
    connection::{Tx, either, int, patiently, text},
    merge::merge_of,
    rows::{self, INTERACTION_COLUMNS},
    transaction::Purpose,
    write::table,
};
use crate::{
    dataset::Tables,
    domain::{Attributes, Change, Digest, Edge, Entity, Erasure, Id, Interaction, Rating, Scale, Time},
};

/// Rows to read before letting requests have the thread.
const BATCH: usize = 512;
/// The same where a row holds all of a user's ratings.
const USERS: usize = 16;
/// The timer rounds this up to its next millisecond.
const REST: Duration = Duration::from_micros(1);

/// What a consistent view shows.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub mark: Mark,
    /// By the database's clock.
    pub time: Time,
    changes: i64,
    pub scale: Option<Scale>,
}

pub struct Snapshot {
    pub tables: Tables,
    pub mark: Mark,
    /// The running count of changed rows.
    pub changes: i64,
}

/// Takes a stored row as the change that would create it, with the position at which it was written.
type Visit<'a> = &'a mut (dyn FnMut(Change, i64) -> Result<()> + Send);

/// Streams a query's rows through `$visit`, which may fail. `$batch` rows are read at a time.
macro_rules! scan {
    ($tx:expr, $is_paced:expr, $batch:expr, $sql:expr, $row:ident => $visit:expr) => {{
        // Without a cursor, Postgres would fill the socket's buffer in long bursts. Each has a name of its own, since the
        // driver remembers a statement's columns.
        let (has_cursor, mut sql) = ($is_paced && $tx.is_postgres(), String::from($sql));
        if has_cursor {
            patiently($tx.execute(&format!("DECLARE scan_{} NO SCROLL CURSOR FOR {sql}", line!()), &[])).await??;
            sql = format!("FETCH {} FROM scan_{}", $batch, line!());
        }
        loop {
            let (mut count, watch) = (0, $tx.watch());
            either!(&mut *$tx, connection => {
                let mut batches = sqlx::query(AssertSqlSafe(sql.as_str())).fetch(connection).chunks($batch);
                while let Some(batch) = patiently(watch.clone().over(batches.next().map(Ok::<_, Error>))).await?? {
                    count += batch.len();
                    for $row in batch {
                        let $row = $row?;
                        $visit?;
                    }
                    if $is_paced { tokio::time::sleep(REST).await } else { tokio::task::yield_now().await }
                }
            });
            if !has_cursor || count < $batch {
                break;
            }
        }
        if has_cursor {
            patiently($tx.execute("CLOSE ALL", &[])).await??;
        }
    }};
}

impl Tx {
    /// Visits every stored row.
    pub(super) fn scan<'a>(&'a mut self, is_paced: bool, visit: Visit<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for entity in [Entity::User, Entity::Item] {
                scan!(self, is_paced, BATCH, format!("SELECT position, id, attributes FROM {}", table(entity)), row => visit(Change::Described {
                entity,
                id: Id::trusted(row.try_get(1)?),
                attributes: Attributes::trusted(row.try_get(2)?),
            }, row.try_get(0)?));
            }
            self.scan_ratings(is_paced, visit).await?;
            let sql = format!("SELECT {INTERACTION_COLUMNS}, position FROM tastemaker_interactions");
            scan!(self, is_paced, BATCH, sql, row => visit(Change::Interacted(rows::interaction::<&str>(FromRow::from_row(&row)?)), row.try_get(6)?));
            scan!(self, is_paced, BATCH, "SELECT position, truster, trustee, weight FROM tastemaker_trust", row => visit(Change::Trusted(Edge {
            truster: Id::trusted(row.try_get(1)?),
            trustee: Id::trusted(row.try_get(2)?),
            weight: row.try_get(3)?,
        }), row.try_get(0)?));
            scan!(self, is_paced, BATCH, "SELECT position, digest, erased_at FROM tastemaker_erasures", row => visit(Change::UserErased(Erasure {
            position: row.try_get(0)?,
            digest: Digest(row.try_get(1)?),
            time: Time(row.try_get(2)?),
        }), row.try_get(0)?));
            let sql = "SELECT merged_id, user_id, lot FROM tastemaker_merges";
            scan!(self, is_paced, BATCH, sql, row => visit(Change::Merged(merge_of(FromRow::from_row(&row)?)), 0));
            patiently(self.definitions())
                .await??
                .into_iter()
                .try_for_each(|definition| visit(Change::Defined(definition), 0))
        })
    }

    pub(super) async fn attribute_names(&mut self) -> Result<Vec<String>> {
        let names: Vec<(String,)> = self.all("SELECT name FROM tastemaker_attributes ORDER BY name", &[]).await?;
        Ok(names.into_iter().map(|(name,)| name).collect())
    }

    async fn scan_ratings(&mut self, is_paced: bool, visit: Visit<'_>) -> Result<()> {
        let mut visit = |user: &str, item: &str, value, time: Option<i64>, position| {
            visit(
                Change::Rated(Rating { user: Id::trusted(user), item: Id::trusted(item), value, time: time.map(Time) }),
                position,
            )
        };
        if self.is_postgres() {
            let sql = "SELECT user_id, item_id, rating, rated_at, position FROM tastemaker_ratings";
            // Checking the columns' types for each row would take a sixth of the time.
            scan!(self, is_paced, BATCH, sql, row => visit(
                row.try_get_unchecked(0)?,
                row.try_get_unchecked(1)?,
                row.try_get_unchecked(2)?,
                row.try_get_unchecked(3)?,
                row.try_get_unchecked(4)?,
            ));
            return Ok(());
        }
        // SQLite's driver takes microseconds over a row, so each user's ratings come as one. No id holds a line end.
        let sql = "SELECT user_id, group_concat(item_id, char(10)),
                       group_concat(iif(rating = CAST(rating AS INTEGER), CAST(rating AS INTEGER), quote(rating))),
                       group_concat(ifnull(rated_at, 'none')), group_concat(position)
                   FROM tastemaker_ratings GROUP BY user_id";
        let mut unpack = |[user, items, values, times, positions]: [&str; 5]| {
            let numbers = values.split(',').zip(times.split(',')).zip(positions.split(','));
            items.split('\n').zip(numbers).try_for_each(|(item, ((value, time), position))| {
                let read = value.parse().ok().zip(position.parse().ok());
                let (value, position) = read.ok_or_else(|| Error::Corrupt("a rating is not a number".into()))?;
                visit(user, item, value, time.parse().ok(), position)
            })
        };
        scan!(self, is_paced, USERS, sql, row => unpack([row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?, row.try_get(4)?]));
        Ok(())
    }
}

impl Store {
    /// Starts a transaction in which the store stands still.
    pub(super) async fn view(&self) -> Result<(Tx, Moment)> {
        let mut tx = self.begin(Purpose::Read).await?;
        let sql = "SELECT position, token, {now}, s.changes, scale FROM tastemaker_state s JOIN tastemaker_log USING (position)";
        let (position, token, time, changes, scale): (i64, i64, i64, i64, Option<String>) =
            self.promptly(tx.one(sql, &[])).await?;
        let scale = scale.map(|text| text.parse()).transpose()?;
        Ok((tx, Moment { mark: Mark { position, token }, time: Time(time), changes, scale }))
    }

    /// All rows and their place in the log. Ratings written after the position `since` are listed as fresh.
    pub async fn snapshot(&self, since: Option<i64>) -> Result<Snapshot> {
        let (mut tx, Moment { mark, changes, scale, .. }) = self.view().await?;
        let mut tables = Tables { position: mark.position, ..Tables::new(scale.unwrap_or(Scale::STARS)) };
        tables.kinds = self.promptly(tx.kinds()).await?;
        (tables.signing_key,) = self.promptly(tx.one("SELECT signing_key FROM tastemaker_outcomes", &[])).await?;
        tables.attribute_names = self.promptly(tx.attribute_names()).await?.into_iter().map(Into::into).collect();
        tx.scan(self.is_paced, &mut |change, written| {
            match change {
                Change::Described { entity, id, attributes } => *tables.attributes_mut(entity, &id) = attributes,
                Change::Rated(rating) => {
                    let row = tables.add_rating(&rating);
                    if since.is_some_and(|since| written > since) {
                        tables.fresh.insert((row.user, row.item));
                    }
                }
                Change::Interacted(interaction) => tables.add_interaction(&interaction),
                Change::Trusted(edge) => tables.add_edge(&edge),
                Change::UserErased(erasure) => tables.erasures.push(erasure),
                Change::Merged(merge) => tables.merges.push(merge),
                Change::Defined(definition) => tables.definitions.push(definition),
                _ => {}
            }
            Ok(())
        })
        .await?;
        // During an upgrade, a replica of the release before may write kinds that only its settings know.
        tables.kind_names.iter().for_each(|name| tables.kinds.include(name));
        Ok(Snapshot { tables, mark, changes })
    }

    /// A user's ratings by item id, starting after `cursor`.
    pub async fn ratings_of(&self, user: &Id, cursor: &str, count: usize) -> Result<Vec<Rating>> {
        let sql = "SELECT user_id, item_id, rating, rated_at FROM tastemaker_ratings WHERE user_id = $1 AND item_id > $2 ORDER BY item_id LIMIT $3";
        Ok(self.page(sql, user, cursor, count).await?.into_iter().map(rows::rating).collect())
    }

    /// The edges from a user by trustee id, starting after `cursor`.
    pub async fn edges_of(&self, user: &Id, cursor: &str, count: usize) -> Result<Vec<Edge>> {
        let sql = "SELECT truster, trustee, weight FROM tastemaker_trust WHERE truster = $1 AND trustee > $2 ORDER BY trustee LIMIT $3";
        Ok(self.page(sql, user, cursor, count).await?.into_iter().map(rows::edge).collect())
    }

    /// The edges to a user by truster id, starting after `cursor`.
    pub async fn followers_of(&self, user: &Id, cursor: &str, count: usize) -> Result<Vec<Edge>> {
        let sql = "SELECT truster, trustee, weight FROM tastemaker_trust WHERE trustee = $1 AND truster > $2 ORDER BY truster LIMIT $3";
        Ok(self.page(sql, user, cursor, count).await?.into_iter().map(rows::edge).collect())
    }

    /// A user's interactions by item id, kind and time, starting after the event `cursor`.
    pub async fn interactions_of(
        &self,
        user: &Id,
        cursor: Option<&Interaction>,
        count: usize,
    ) -> Result<Vec<Interaction>> {
        let sql = format!(
            "SELECT {INTERACTION_COLUMNS} FROM tastemaker_interactions WHERE user_id = $1 AND (item_id, kind, happened_at) > ($2, $3, $4)
             ORDER BY item_id, kind, happened_at LIMIT $5"
        );
        let (item, kind, time) = cursor.map_or(("", "", None), |last| (last.item.as_str(), &last.kind, last.time));
        let args = [text(user.as_str()), text(item), text(kind), int(rows::time_key(time)), int(count as i64)];
        Ok(self.fetch(&sql, &args).await?.into_iter().map(rows::interaction::<String>).collect())
    }

    async fn page<T: super::connection::Row>(
        &self,
        sql: &str,
        user: &Id,
        cursor: &str,
        count: usize,
    ) -> Result<Vec<T>> {
        self.fetch(sql, &[text(user.as_str()), text(cursor), int(count as i64)]).await
    }
}
