//! Builds the state from a store's tables.

use rayon::prelude::*;
use thin_vec::ThinVec;

use super::{Counts, Event, Rater, State, User, catalogue::Catalogue, raters::Raters};
use crate::dataset::{Entry, Link, Tables, UserIx, strongest_first};

impl State {
    /// Gives what applying the same rows one by one would, but sorts once instead of inserting in place. Users and items
    /// keep the indexes that they have in the tables.
    pub fn new(tables: &Tables) -> Self {
        let mut state = Self {
            scale: tables.scale,
            kinds: tables.kinds.clone(),
            kind_names: tables.kind_names.clone(),
            user_ids: Default::default(),
            users: Vec::with_capacity(tables.users.ids.len()),
            by_digest: Default::default(),
            erasures: tables.erasures.iter().map(|erasure| (erasure.digest, *erasure)).collect(),
            nobody: User::default(),
            accounts: Default::default(),
            sales: Default::default(),
            catalogue: Catalogue {
                items: Vec::with_capacity(tables.items.ids.len()),
                attribute_names: tables.attribute_names.iter().cloned().collect(),
                ..Catalogue::default()
            },
            counts: Counts {
                users: 0,
                items: tables.items.ids.len(),
                ratings: tables.ratings.len(),
                interactions: tables.interactions.len(),
                edges: tables.trust.len(),
            },
        };
        for (id, attributes) in tables.users.ids.iter().zip(&tables.users.attributes) {
            state.describe_user(id, attributes);
        }
        state.catalogue.describe_all(&tables.items.ids, &tables.items.attributes);
        tables.merges.iter().for_each(|merge| state.accounts.merge(merge));
        state.fill_users(tables);
        state.fill_mirrors(tables);
        state
    }

    fn fill_users(&mut self, tables: &Tables) {
        let ratings = counted(self.users.len(), tables.ratings.iter().map(|row| row.user.get()));
        let events = counted(self.users.len(), tables.interactions.iter().map(|row| row.user.get()));
        for ((user, ratings), events) in self.users.iter_mut().zip(ratings).zip(events) {
            user.ratings.reserve_exact(ratings);
            user.events.reserve_exact(events);
        }
        for row in &tables.ratings {
            self.users[row.user.get()].ratings.push(Entry { other: row.item.0, stars: row.stars, time: row.time });
        }
        let kinds: Vec<_> = tables.kind_names.iter().map(|name| self.kind(name)).collect();
        for row in &tables.interactions {
            let event = Event::new(row, kinds[row.kind as usize]);
            self.users[row.user.get()].events.push(event);
        }
        for edge in &tables.trust {
            self.users[edge.truster.get()].trusts.push(Link { to: edge.trustee.0, weight: edge.weight });
        }
        self.users.par_iter_mut().for_each(|user| {
            user.ratings.sort_unstable_by_key(|entry| (entry.time, entry.other));
            user.events.sort_unstable_by_key(Event::moment);
            user.trusts.sort_unstable_by(|a, b| strongest_first(a, b, &self.user_ids));
            user.trusts.shrink_to_fit();
        });
    }

    /// The users' rows, as the items and the trusted users see them.
    fn fill_mirrors(&mut self, tables: &Tables) {
        let counts = counted(self.catalogue.items.len(), tables.ratings.iter().map(|row| row.item.get()));
        let mut raters: Vec<_> = counts.into_iter().map(ThinVec::with_capacity).collect();
        let counts = counted(self.users.len(), tables.trust.iter().map(|edge| edge.trustee.get()));
        let mut followers: Vec<_> = counts.into_iter().map(ThinVec::with_capacity).collect();
        for (user, rows) in (0..).map(UserIx).zip(&self.users) {
            rows.ratings.iter().for_each(|entry| raters[entry.other as usize].push(Rater::new(user, entry.stars)));
            rows.trusts.iter().for_each(|edge| followers[edge.to as usize].push(user));
            for event in &rows.events {
                let audience = &mut self.catalogue.items[event.item.get()].audience;
                if audience.last() != Some(&user) {
                    audience.push(user);
                }
            }
        }
        for (item, raters) in self.catalogue.items.iter_mut().zip(raters) {
            item.raters = Raters::new(raters);
            item.audience.shrink_to_fit();
        }
        self.catalogue.index.shrink_to_fit();
        self.users.iter_mut().zip(followers).for_each(|(user, followers)| user.followers = followers);
    }
}

fn counted(size: usize, indexes: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut counts = vec![0; size];
    indexes.for_each(|index| counts[index] += 1);
    counts
}
