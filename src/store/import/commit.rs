//! The commit of an import: what comes before it takes the counter, and what comes after.

use futures_util::future::BoxFuture;

use super::{Import, ImportOptions, Imported, Merging, Terms, journal::Journal};
use crate::{
    domain::Scale,
    store::{Error, Result, connection::int, write::Writing},
};

/// Merging this many rows keeps a server's writes waiting for about half a second.
const MOST_AT_ONCE: u64 = 30_000;

impl<'a> Import<'a> {
    /// Stores everything or nothing. Running servers follow a few changes through the log, and reload after many.
    pub fn commit(mut self, options: &'a ImportOptions) -> BoxFuture<'a, Result<Imported>> {
        Box::pin(async move {
            let (store, range, replace) = (self.store, self.range, options.replace.as_ref());
            let dump = match replace {
                Some(replace) => Some(replace.locate(&mut self.tx).await?),
                None => None,
            };
            let mut merging = self.into_merging(Terms { exported_at: options.exported_at, dump }).await?;
            let is_long = merging.size() > MOST_AT_ONCE || replace.is_some();
            let gives_way = is_long && merging.writing.tx.is_served().await?;
            let queued_at = match gives_way && merging.prepare_beside_server(options, range).await? {
                true if options.dry_run => return Ok(merging.foreseen()),
                true => Some(merging.cut_into_parts(options).await?),
                false => None,
            };

            merging.lock(queued_at).await?;
            let stored_scale = merging.writing.counter.scale;
            let scale = options.scale_for(stored_scale, range)?;
            let mut carried = merging.adopt_merges(&options.carried.merges).await?;
            if queued_at.is_none() {
                merging.leave_out_deleted().await?;
                merging.find_missing(replace.filter(|_| !gives_way)).await?;
                merging.merge().await?;
            }
            // An earlier release took embeddings of any lengths, and its exports must open.
            if options.exported_at.is_none() {
                merging.writing.check_embeddings().await?;
            }
            carried += merging.adopt_the_rest(&options.carried).await?;
            let mut removals = 0;
            if queued_at.is_none() {
                carried += merging.remember_erasures(&options.erasures).await?;
                removals = merging.remember_removals(&options.removals).await?;
            }
            let (imported, Writing { tx, counter, .. }) = (merging.tallies(), &mut merging.writing);
            let kinds = tx.change_kinds(|kinds| kinds.extend(options.kinds.clone())).await?;
            let mut count = imported.changed() + kinds;
            if let Some(scale) = scale {
                count += u64::from(tx.rescale(counter, scale).await?);
            }
            // Another store's erasure deletes nobody here, as one in the log would.
            let needs_reload = scale != stored_scale || kinds + carried > 0 || queued_at.is_some();
            if options.dry_run || (count + removals == 0 && !needs_reload) {
                return Ok(imported);
            }
            if needs_reload {
                merging.journal.require_reload();
            }
            merging.finish(count).await?;
            match queued_at {
                Some(queued_at) => {
                    store.merge_parts(queued_at, imported).await.map_err(|error| Error::Unfinished(error.to_string()))
                }
                None => Ok(imported),
            }
        })
    }

    pub(super) async fn into_merging(self, terms: Terms) -> Result<Merging<'a>> {
        let Self { store, mut tx, staged, sides, .. } = self;
        if tx.is_postgres() {
            // For sorts and joins of millions of rows.
            let settings =
                "SELECT set_config('work_mem', '128MB', true), set_config('maintenance_work_mem', '256MB', true),
                        set_config('jit', 'off', true)";
            tx.execute(settings, &[]).await?;
        }
        for staged in &staged {
            staged.analyze(&mut tx).await?;
        }
        let counter = tx.read_counter().await?;
        let writing = Writing::new(store, tx, counter);
        Ok(Merging { writing, staged, missing: Vec::new(), sides, terms, journal: Journal::new() })
    }
}

impl ImportOptions {
    /// The store's scale after the import. It refuses a `range` of ratings that does not fit it.
    fn scale_for(&self, stored: Option<Scale>, range: Option<(f64, f64)>) -> Result<Option<Scale>> {
        let scale = self.scale.or(stored).or(range.map(|_| Scale::STARS));
        if let Some((scale, (low, high))) = scale.zip(range) {
            scale.check(low).and(scale.check(high))?;
        }
        Ok(scale)
    }
}

impl Imported {
    pub(super) fn changed(&self) -> u64 {
        self.tallies().iter().map(|(_, tally)| tally.written + tally.deleted).sum()
    }
}

impl Merging<'_> {
    /// Leaves only the changes, while other writers go on. Returns whether they are to be merged in parts.
    async fn prepare_beside_server(&mut self, options: &ImportOptions, range: Option<(f64, f64)>) -> Result<bool> {
        let stored_scale = self.writing.counter.scale;
        let keeps_scale = options.scale_for(stored_scale, range)? == stored_scale || stored_scale.is_none();
        self.leave_out_deleted().await?;
        self.find_missing(options.replace.as_ref()).await?;
        self.leave_out_unchanged().await?;
        // A new scale or a new length of embeddings holds only once the old rows are gone.
        Ok(self.size() > MOST_AT_ONCE && keeps_scale && self.keeps_embedding_length().await?)
    }

    /// Takes the counter. From here on, other writers wait.
    pub(super) async fn lock(&mut self, queued_at: Option<i64>) -> Result<()> {
        let tx = &mut self.writing.tx;
        if !tx.is_postgres() {
            // A transaction that has read cannot write once another has. The temporary tables outlive it.
            for sql in ["COMMIT", "BEGIN", "UPDATE tastemaker_state SET position = position"] {
                tx.execute(sql, &[]).await?;
            }
        }
        if let Some(queued_at) = queued_at {
            tx.queue_parts(queued_at).await?;
        }
        self.writing.counter = tx.lock_counter().await?;
        Ok(())
    }

    /// Logs the commit of `count` changed rows, and commits it.
    pub(super) async fn finish(self, count: u64) -> Result<()> {
        let Self { writing: Writing { store, mut tx, counter, .. }, staged, missing, mut journal, .. } = self;
        journal.add_written(&mut tx, &staged, counter.position).await?;
        store.append(&mut tx, &counter, count, journal.changes(), &[]).await?;
        tx.execute("INSERT INTO tastemaker_history VALUES ($1, {now}, 1)", &[int(counter.position)]).await?;
        for staged in staged.iter().chain(&missing) {
            tx.drop_temporary(&staged.name).await?;
        }
        tx.commit().await
    }

    pub(super) fn tallies(&self) -> Imported {
        let [ratings, interactions, trust] = self.staged.each_ref().map(|staged| staged.tally);
        let [users, items] = self.sides.each_ref().map(|side| side.tally);
        Imported { ratings, interactions, trust, users, items }
    }

    /// The tallies that merging would give, once only changes are left.
    fn foreseen(&mut self) -> Imported {
        for staged in &mut self.staged {
            let missing = self.missing.iter().find(|missing| missing.shape.name == staged.shape.name);
            (staged.tally.written, staged.tally.deleted) =
                (staged.waiting, missing.map_or(0, |missing| missing.waiting));
        }
        for side in &mut self.sides {
            (side.tally.written, side.tally.deleted) = (side.patches.len() as u64, side.unlisted.len() as u64);
        }
        self.tallies()
    }

    async fn keeps_embedding_length(&mut self) -> Result<bool> {
        Ok(match Vec::from_iter(self.writing.embeddings.keys().copied())[..] {
            _ if self.terms.exported_at.is_some() => true,
            [] => true,
            [length] => self.writing.tx.other_embedding(length as i64).await?.is_none(),
            _ => false,
        })
    }
}
