//! A large import beside a server. One commit queues it whole, and then each part is merged as a small import would be.
//! Any process can do that, so an import that was queued ends up stored although its own process dies.

use std::{io::Write, time::Duration};

use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{ImportOptions, Imported, Merging, Side, Tally, Terms, stage::Staged, unspooled};
use crate::{
    domain::{AttributeMap, Change, Edit, Entity, Erasure, Id, Interaction, Limits, Removal, Time},
    spool::Span,
    store::{
        Error, Result, Store,
        connection::{Arg, Tx, int},
    },
};

const ROWS_IN_PART: usize = 10_000;
/// Attributes cost as much to merge as a row for each this many bytes.
const BYTES_PER_ROW: usize = 200;
/// Where the parts wait until they are queued.
const CUT: &str = "tastemaker_cut";
/// A writer that waits for SQLite's lock tries again only this often.
const SQLITE_RETRY: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(200);

/// In the order in which they are merged.
#[derive(Serialize, Deserialize)]
enum Part {
    Missing(Vec<Change>),
    Described(Entity, Vec<(Id, AttributeMap)>),
    Given(Vec<Change>),
    Unlisted(Entity, Vec<Id>),
    Erasures(Vec<Erasure>),
    Removals(Vec<Removal>),
}

struct Cutter<'a> {
    tx: &'a mut Tx,
    terms: &'a Terms,
    parts: i64,
}

impl Cutter<'_> {
    async fn add(&mut self, part: Part) -> Result<()> {
        let (json, mut body) =
            (serde_json::to_vec(&(self.terms, part))?, GzEncoder::new(Vec::new(), Compression::fast()));
        let body =
            body.write_all(&json).and_then(|()| body.finish()).map_err(|error| Error::Failed(error.to_string()))?;
        self.parts += 1;
        self.tx
            .execute(&format!("INSERT INTO {CUT} VALUES ($1, $2)"), &[int(self.parts), Arg::Bytes(&body)])
            .await
            .map(drop)
    }

    /// It drops the table.
    async fn add_rows(&mut self, Staged { shape, name, .. }: &Staged, part: fn(Vec<Change>) -> Part) -> Result<()> {
        self.tx.execute(&format!("CREATE INDEX {name}_turn ON {name} (turn)"), &[]).await?;
        let (last,): (i64,) = self.tx.one(&format!("SELECT coalesce(max(turn), 0) FROM {name}"), &[]).await?;
        let sql = format!("SELECT {} FROM {name} t WHERE turn > $1 AND turn <= $2", shape.selection());
        for after in (0..last).step_by(ROWS_IN_PART) {
            let rows = shape.read(self.tx, &sql, &[int(after), int(after + ROWS_IN_PART as i64)]).await?;
            // The store would refuse such a sum, and no queued part may fail.
            for row in &rows {
                if let Change::Interacted(event) = row {
                    Interaction::sum_of(&[event])?;
                }
            }
            self.add(part(rows)).await?;
        }
        self.tx.drop_temporary(name).await
    }

    async fn add_patches(&mut self, Side { entity, patches, spool, .. }: &mut Side) -> Result<()> {
        let (mut described, mut rows) = (Vec::new(), 0);
        while let Some((id, span)) = patches.pop_first() {
            described.push((id, spool.get(span).map_err(unspooled)?));
            rows += rows_of(&span);
            if rows >= ROWS_IN_PART || patches.is_empty() {
                self.add(Part::Described(*entity, std::mem::take(&mut described))).await?;
                rows = 0;
            }
        }
        Ok(())
    }
}

fn rows_of(attributes: &Span) -> usize {
    1 + attributes.length / BYTES_PER_ROW
}

impl Merging<'_> {
    /// About how many rows there are to merge.
    pub(super) fn size(&self) -> u64 {
        let of_side = |side: &Side| side.patches.values().map(rows_of).sum::<usize>() + side.unlisted.len();
        let rows: u64 = self.staged.iter().chain(&self.missing).map(|staged| staged.waiting).sum();
        rows + self.sides.iter().map(of_side).sum::<usize>() as u64
    }

    /// It leaves nothing to merge, and returns the time that the parts go by.
    pub(super) async fn cut_into_parts(&mut self, options: &ImportOptions) -> Result<i64> {
        let mut cutter = Cutter { tx: &mut self.writing.tx, terms: &self.terms, parts: 0 };
        cutter.tx.create_temporary(CUT, "part BIGINT, body BYTEA").await?;
        for missing in std::mem::take(&mut self.missing) {
            cutter.add_rows(&missing, Part::Missing).await?;
        }
        for side in &mut self.sides {
            cutter.add_patches(side).await?;
        }
        for staged in &mut self.staged {
            cutter.add_rows(staged, Part::Given).await?;
            let tally = staged.tally;
            *staged = Staged::create(cutter.tx, "given", staged.shape).await?;
            staged.tally = tally;
        }
        for side in &mut self.sides {
            for ids in std::mem::take(&mut side.unlisted).chunks(ROWS_IN_PART) {
                cutter.add(Part::Unlisted(side.entity, ids.into())).await?;
            }
        }
        for erasures in options.erasures.chunks(ROWS_IN_PART) {
            cutter.add(Part::Erasures(erasures.into())).await?;
        }
        for removals in options.removals.chunks(ROWS_IN_PART) {
            cutter.add(Part::Removals(removals.into())).await?;
        }
        Ok(Time::now().0)
    }

    /// Stages a part's rows, attributes or ids.
    async fn take_in(&mut self, part: &mut Part) -> Result<()> {
        let tx = &mut self.writing.tx;
        match part {
            Part::Missing(rows) => {
                let rows = edits(rows);
                for given in &self.staged {
                    let mut missing = Staged::create(tx, "missing", given.shape).await?;
                    missing.add(tx, &rows).await?;
                    missing.analyze(tx).await?;
                    self.missing.push(missing);
                }
            }
            Part::Given(rows) => {
                let rows = edits(rows);
                for staged in &mut self.staged {
                    staged.add(tx, &rows).await?;
                    staged.analyze(tx).await?;
                }
            }
            Part::Described(entity, described) => {
                let Side { patches, spool, .. } = &mut self.sides[*entity as usize];
                for (id, attributes) in described.drain(..) {
                    patches.insert(id, spool.put(&attributes).map_err(unspooled)?);
                }
            }
            Part::Unlisted(entity, ids) => self.sides[*entity as usize].unlisted.append(ids),
            Part::Erasures(_) | Part::Removals(_) => {}
        }
        Ok(())
    }
}

fn edits(rows: &mut Vec<Change>) -> Vec<Edit> {
    let edit = |row| match row {
        Change::Rated(rating) => Some(Edit::Rate(rating)),
        Change::Interacted(event) => Some(Edit::Interact(event)),
        Change::Trusted(edge) => Some(Edit::Trust(edge)),
        _ => None,
    };
    rows.drain(..).filter_map(edit).collect()
}

impl Tx {
    pub(super) async fn queue_parts(&mut self, queued_at: i64) -> Result<()> {
        self.execute(&format!("INSERT INTO tastemaker_parts SELECT $1, part, body FROM {CUT}"), &[int(queued_at)])
            .await?;
        self.drop_temporary(CUT).await
    }
}

impl Store {
    /// The first part that waits, as the time of its import and its number.
    pub(in crate::store) async fn next_part(&self) -> Result<Option<(i64, i64)>> {
        Ok(self
            .fetch("SELECT queued_at, part FROM tastemaker_parts ORDER BY queued_at, part LIMIT 1", &[])
            .await?
            .pop())
    }

    /// Returns once no import is partly merged. It takes over one that has stood still for `database.lease`.
    pub async fn finish_imports(&self) -> Result<()> {
        let (mut last, mut since) = (None, Instant::now());
        while let Some(next @ (queued_at, _)) = self.next_part().await? {
            match last.replace(next) {
                None => tracing::info!("waiting for an import to be merged"),
                Some(last) if last != next => since = Instant::now(),
                Some(_) if since.elapsed() < self.settings.lease.unsigned_abs() => {}
                Some(_) => {
                    tracing::warn!("merging the rest of an import that has stopped");
                    self.merge_parts(queued_at, Imported::default()).await?;
                }
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Merges one import's parts, and adds what they change to `imported`.
    pub(super) async fn merge_parts(&self, queued_at: i64, mut imported: Imported) -> Result<Imported> {
        // The limits were checked before the parts were queued, perhaps under other settings.
        let mut store = self.clone();
        let Limits { id_bytes, attribute_values, attribute_bytes, .. } = &mut store.limits;
        [id_bytes, attribute_values, attribute_bytes].into_iter().for_each(|limit| *limit = usize::MAX);
        while let Some(merged) = Box::pin(store.merge_next_part(queued_at)).await? {
            let Imported { ratings, interactions, trust, users, items } = &mut imported;
            for (tally, (_, part)) in [ratings, interactions, trust, users, items].into_iter().zip(merged.tallies()) {
                tally.add(part);
            }
        }
        Ok(imported)
    }

    async fn merge_next_part(&self, queued_at: i64) -> Result<Option<Imported>> {
        let mut import = self.import().await?;
        let sql = "SELECT part, body FROM tastemaker_parts WHERE queued_at = $1 ORDER BY part LIMIT 1";
        let Some((number, body)) = import.tx.all::<(i64, Vec<u8>)>(sql, &[int(queued_at)]).await?.pop() else {
            return Ok(None);
        };
        let json =
            std::io::read_to_string(GzDecoder::new(&body[..])).map_err(|error| Error::Corrupt(error.to_string()))?;
        let ((terms, mut part), rested) = (serde_json::from_str(&json)?, sleep(SQLITE_RETRY));
        let mut merging = import.into_merging(terms).await?;
        merging.take_in(&mut part).await?;
        if !merging.writing.tx.is_postgres() {
            rested.await;
        }
        merging.lock(None).await?;
        let sql = "DELETE FROM tastemaker_parts WHERE queued_at = $1 AND part = $2";
        if merging.writing.tx.execute(sql, &[int(queued_at), int(number)]).await? == 0 {
            // Another process was quicker.
            return Ok(Some(Imported::default()));
        }
        match &part {
            Part::Erasures(erasures) => _ = merging.remember_erasures(erasures).await?,
            Part::Removals(removals) => _ = merging.remember_removals(removals).await?,
            _ => {
                merging.leave_out_deleted().await?;
                merging.merge().await?;
            }
        }
        let merged = merging.tallies();
        merging.journal.require_reload();
        merging.finish(merged.changed()).await.map(|()| Some(merged))
    }
}

impl Tally {
    /// A part's rows were counted as given before.
    fn add(&mut self, part: Self) {
        self.written += part.written;
        self.erased += part.erased;
        self.deleted += part.deleted;
        self.named += part.named;
    }
}
