//! Tells a write what the engine already knows of its rows, which saves the database half of its work.

use foldhash::HashSet;

use super::{Service, follower::leading_on, live::Place, locked};
use crate::{
    domain::{Change, Edit, Entity, Interaction, Rating},
    store::KnownRows,
};

/// Edits to look up before letting the follower have the lock.
const AT_ONCE: usize = 256;

/// It holds for the last of this process's commits, even if the follower has yet to apply some of them.
pub(super) fn known_rows<'a>(service: &Service, edits: impl Iterator<Item = &'a Edit>) -> KnownRows<'a> {
    // In this order, a commit cannot slip from the one to the other unseen.
    let handed = locked(&service.handed).clone();
    let Place { mark: applied, is_stale: false, .. } = service.read().place else { return KnownRows::default() };
    let (waiting, mut edits) = (leading_on(applied, &handed), edits.peekable());
    let mut known = KnownRows { mark: waiting.last().map_or(applied, |last| last.commit.mark), ..KnownRows::default() };
    while edits.peek().is_some() {
        let state = &service.read().engine.state;
        for edit in edits.by_ref().take(AT_ONCE) {
            for user in edit.creates().0.into_iter().flatten().filter(|user| state.erased_at(user).is_none()) {
                known.ids.extend(state.find_user(user).map(|_| (Entity::User, user)));
            }
            if let Edit::Rate(Rating { item, .. }) | Edit::Interact(Interaction { item, .. }) = edit {
                known.ids.extend(state.find_item(item).map(|_| (Entity::Item, item)));
            }
            if let Edit::Rate(Rating { user, item, .. }) = edit {
                known.unrated.extend((!state.has_rated(user, item)).then_some((user, item)));
            }
        }
    }
    let mut changes = waiting.iter().flat_map(|handed| &handed.commit.changes);
    let rated: HashSet<_> =
        changes.clone().filter_map(Change::rating).map(|rating| (&rating.user, &rating.item)).collect();
    known.unrated.retain(|pair| !rated.contains(pair));
    if changes.any(|change| matches!(change, Change::ItemDeleted(_) | Change::UserErased(_) | Change::Merged(_))) {
        known.ids.clear();
    }
    known
}
