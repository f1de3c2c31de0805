//! Bulk import: rows wait in temporary tables, then one transaction takes the counter and merges them. Beside a server, that
//! transaction only queues a large import, whose parts then take turns with the requests.

mod carried;
mod commit;
mod erased;
mod journal;
mod merge;
mod parts;
mod removed;
mod replace;
mod shape;
mod stage;
mod unchanged;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use carried::Carried;
pub use replace::{Dumped, Replace};

use self::{
    journal::Journal,
    replace::Dump,
    shape::{INTERACTIONS, RATINGS, TRUST},
    stage::Staged,
};
use super::{Result, Store, connection::Tx, transaction::Purpose, write::Writing};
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

/// An import that has all of its rows. Every step is a whole statement, so the idle timeout frees a frozen one.
struct Merging<'a> {
    writing: Writing<'a>,
    staged: [Staged; 3],
    /// The stored rows that a dump lacks.
    missing: Vec<Staged>,
    sides: [Side; 2],
    terms: Terms,
    journal: Journal,
}

/// What decides between an import's rows and the stored ones.
#[derive(Clone, Serialize, Deserialize)]
struct Terms {
    exported_at: Option<Time>,
    dump: Option<Dump>,
}

/// The users or the items of an import.
struct Side {
    entity: Entity,
    /// Where the spool has each id's attributes.
    patches: BTreeMap<Id, Span>,
    spool: Spool,
    /// The stored ids that a dump lacks.
    unlisted: Vec<Id>,
    tally: Tally,
}

impl Side {
    fn new(entity: Entity) -> Self {
        Self {
            entity,
            patches: BTreeMap::new(),
            spool: Spool::default(),
            unlisted: Vec::new(),
            tally: Tally::default(),
        }
    }
}

impl Store {
    /// Starts an import, which keeps no writer waiting until [`Import::commit`].
    pub async fn import(&self) -> Result<Import<'_>> {
        // SQLite takes its write lock for Bulk at once. Temporary tables need none.
        let purpose =
            if matches!(self.pool, super::connection::Pool::Sqlite(_)) { Purpose::Read } else { Purpose::Bulk };
        let mut tx = self.begin(purpose).await?;
        let staged = [
            Staged::create(&mut tx, "given", &RATINGS).await?,
            Staged::create(&mut tx, "given", &INTERACTIONS).await?,
            Staged::create(&mut tx, "given", &TRUST).await?,
        ];
        Ok(Import { store: self, tx, staged, sides: [Entity::User, Entity::Item].map(Side::new), range: None })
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
}

fn unspooled(error: std::io::Error) -> Invalid {
    Invalid::new("unwritable_file", error.to_string())
}
