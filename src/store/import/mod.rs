//! Bulk import: rows wait in temporary tables, then one transaction takes the counter and merges them.

mod carried;
mod erased;
mod journal;
mod merge;
mod removed;
mod replace;
mod stage;

use std::collections::BTreeMap;

use smol_str::SmolStr;

pub use carried::Carried;
pub use replace::{Dumped, Replace};

use self::{
    journal::Journal,
    stage::{INTERACTIONS, RATINGS, Staged, TRUST},
};
use super::{
    Result, Store,
    connection::{Tx, int},
    transaction::Purpose,
    write::Writing,
};
use crate::{
    domain::{AttributeMap, Edit, Entity, Erasure, Id, Invalid, Kind, Removal, Scale, Time},
    spool::{Span, Spool},
};

/// An import under way. Dropping it stores nothing.
pub struct Import<'a> {
    store: &'a Store,
    tx: Tx,
    /// Ratings, interactions and edges.
    staged: [Staged; 3],
    sides: [Side; 2],
    /// The lowest and highest rating.
    range: Option<(f64, f64)>,
}

#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// Becomes the store's scale. Without it the store keeps its own, or takes 1..5.
    pub scale: Option<Scale>,
    /// The kinds of interaction to add or change.
    pub kinds: Vec<(SmolStr, Kind)>,
    /// Another store's deleted users, to be remembered here too.
    pub erasures: Vec<Erasure>,
    /// The same for its deleted ratings, interactions and items.
    pub removals: Vec<Removal>,
    pub carried: Carried,
    /// For an export. The items that were deleted here since then stay so.
    pub exported_at: Option<Time>,
    pub replace: Option<Replace>,
    /// Counts everything, then stores nothing.
    pub dry_run: bool,
}

/// What became of one kind of row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub given: u64,
    /// New or different. The other given rows were repeats, older than the stored ones, or `erased`.
    pub written: u64,
    /// Left out because they, their user or their item were deleted since.
    pub erased: u64,
    /// Missing from the dump that replaces them.
    pub deleted: u64,
    /// Missing from that dump too, but written since.
    pub kept: u64,
    /// Users or items that only other rows name.
    pub named: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Imported {
    pub ratings: Tally,
    pub interactions: Tally,
    pub trust: Tally,
    pub users: Tally,
    pub items: Tally,
}

impl Imported {
    pub fn tallies(&self) -> [(&'static str, Tally); 5] {
        let Self { ratings, interactions, trust, users, items } = *self;
        [("ratings", ratings), ("interactions", interactions), ("trust", trust), ("users", users), ("items", items)]
    }
}

/// An import that holds the counter. Every step is a whole statement, so the idle timeout frees a frozen one.
struct Merging<'a> {
    writing: Writing<'a>,
    staged: [Staged; 3],
    sides: [Side; 2],
    journal: Journal,
}

/// The users or the items of an import.
struct Side {
    entity: Entity,
    /// Where the spool has each id's attributes.
    patches: BTreeMap<Id, Span>,
    spool: Spool,
    tally: Tally,
}

impl Store {
    /// Starts an import, which keeps no writer waiting until [`Import::commit`].
    pub async fn import(&self) -> Result<Import<'_>> {
        // SQLite takes its write lock for Bulk at once. Temporary tables need none.
        let purpose =
            if matches!(self.pool, super::connection::Pool::Sqlite(_)) { Purpose::Read } else { Purpose::Bulk };
        let mut tx = self.begin(purpose).await?;
        let staged = [
            Staged::create(&mut tx, &RATINGS).await?,
            Staged::create(&mut tx, &INTERACTIONS).await?,
            Staged::create(&mut tx, &TRUST).await?,
        ];
        let side = |entity| Side { entity, patches: BTreeMap::new(), spool: Spool::default(), tally: Tally::default() };
        Ok(Import { store: self, tx, staged, sides: [Entity::User, Entity::Item].map(side), range: None })
    }
}

impl Import<'_> {
    /// Takes ratings, interactions, edges and attributes to merge, in any number. An undated row stays undated.
    pub async fn add(&mut self, edits: &[Edit]) -> Result<()> {
        for edit in edits {
            match edit {
                Edit::Rate(rating) => {
                    let (low, high) = self.range.unwrap_or((rating.value, rating.value));
                    self.range = Some((low.min(rating.value), high.max(rating.value)));
                }
                Edit::Interact(_) | Edit::Trust(_) => {}
                Edit::Describe { entity, id, patch, replace: false } => {
                    let Side { patches, spool, tally, .. } = &mut self.sides[*entity as usize];
                    let span = match patches.get(id) {
                        Some(&earlier) => spool.get(earlier).and_then(|mut map: AttributeMap| {
                            map.extend(patch.as_map().clone());
                            spool.put(&map)
                        }),
                        None => spool.put(patch.as_map()),
                    };
                    patches.insert(id.clone(), span.map_err(unspooled)?);
                    tally.given = patches.len() as u64;
                }
                _ => return Err(Invalid::new("invalid_import", "an import only adds and merges rows").into()),
            }
        }
        for staged in &mut self.staged {
            staged.add(&mut self.tx, edits).await?;
        }
        Ok(())
    }

    /// The rows from here on are another file's. Its lines replace those of the same event, where one file's add up.
    pub fn next_file(&mut self) {
        self.staged.iter_mut().for_each(Staged::next_file);
    }

    /// Stores everything or nothing. Running servers follow a few changes through the log, and reload after many.
    pub async fn commit(self, options: &ImportOptions) -> Result<Imported> {
        let Self { store, mut tx, staged, sides, range } = self;
        if tx.is_postgres() {
            // Sorts and joins of millions of rows, in temporary tables that nothing else analyses.
            let settings =
                "SELECT set_config('work_mem', '128MB', true), set_config('maintenance_work_mem', '256MB', true),
                            set_config('jit', 'off', true)";
            tx.execute(settings, &[]).await?;
            for staged in &staged {
                tx.execute(&format!("ANALYZE {}", staged.name), &[]).await?;
            }
        } else {
            // A transaction that has read cannot write once another has. The temporary tables outlive it.
            for sql in ["COMMIT", "BEGIN", "UPDATE tastemaker_state SET position = position"] {
                tx.execute(sql, &[]).await?;
            }
        }
        let counter = tx.lock_counter().await?;
        let stored_scale = counter.scale;
        let scale = options.scale.or(stored_scale).or(range.map(|_| Scale::STARS));
        if let Some((scale, (low, high))) = scale.zip(range) {
            scale.check(low).and(scale.check(high))?;
        }
        let mut merging = Merging { writing: Writing::new(store, tx, counter), staged, sides, journal: Journal::new() };
        let mut carried = merging.adopt_merges(&options.carried.merges).await?;
        merging.redirect_merged().await?;
        merging.leave_out_erased().await?;
        merging.leave_out_older_than_removals(options).await?;
        match &options.replace {
            Some(replace) => merging.replace(replace).await?,
            None => merging.merge().await?,
        }
        // An earlier release took embeddings of any lengths, and its exports must open.
        if options.exported_at.is_none() {
            merging.writing.check_embeddings().await?;
        }
        carried += merging.adopt_the_rest(&options.carried).await?;
        let erasures = merging.remember_erasures(&options.erasures).await?;
        let remembered = carried + erasures + merging.remember_removals(&options.removals).await?;

        let Merging { writing: Writing { mut tx, mut counter, .. }, staged, sides: [users, items], mut journal } =
            merging;
        let [ratings, interactions, trust] = staged.each_ref().map(|staged| staged.tally);
        let imported = Imported { ratings, interactions, trust, users: users.tally, items: items.tally };
        let mut count: u64 = imported.tallies().iter().map(|(_, tally)| tally.written + tally.deleted).sum();
        if let Some(scale) = scale {
            count += u64::from(tx.rescale(&mut counter, scale).await?);
        }
        let kinds = tx.change_kinds(|kinds| kinds.extend(options.kinds.clone())).await?;
        count += kinds;
        if options.dry_run || (count + remembered == 0 && scale == stored_scale) {
            return Ok(imported);
        }
        // Another store's erasure deletes nobody here, as one in the log would.
        if scale != stored_scale || kinds + erasures + carried > 0 {
            journal.require_reload();
        }
        journal.add_written(&mut tx, &staged, counter.position).await?;
        store.append(&mut tx, &counter, count, journal.changes(), &[]).await?;
        tx.execute("INSERT INTO tastemaker_history VALUES ($1, {now}, 1)", &[int(counter.position)]).await?;
        for staged in &staged {
            tx.execute(&format!("DROP TABLE {}", staged.name), &[]).await?;
        }
        tx.commit().await?;
        Ok(imported)
    }
}

fn unspooled(error: std::io::Error) -> Invalid {
    Invalid::new("unwritable_file", error.to_string())
}
