//! What a writer already knows of the stored rows.

use foldhash::HashSet;

use super::Mark;
use crate::domain::{Entity, Id};

/// It holds at one mark. If the store is still there, a write need not look these rows up.
#[derive(Default)]
pub struct KnownRows<'a> {
    pub mark: Mark,
    /// Some of those that are stored, and were never erased.
    pub ids: HashSet<(Entity, &'a Id)>,
    /// Some of the pairs of a user and an item that have no rating.
    pub unrated: HashSet<(&'a Id, &'a Id)>,
}
