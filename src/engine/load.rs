//! Builds the live state from a model and a store's tables.

use rayon::prelude::*;

use super::{Counts, Engine, User, catalogue::Catalogue, raters::Raters};
use crate::{
    dataset::{Entry, ItemIx, Tables, UserIx, strongest_first},
    models::Model,
};

impl Engine {
    /// Gives the state that applying the same rows one by one would, but sorts once instead of inserting in place.
    pub fn new(model: Model, tables: &Tables) -> Self {
        let blank = |id: &crate::domain::Id| User { digest: id.digest(), ..User::default() };
        let mut engine = Self {
            user_ids: model.users.ids.clone(),
            users: model.users.ids.iter().map(blank).collect(),
            nobody: User::default(),
            catalogue: Catalogue::new(&model),
            erasures: tables.erasures.iter().map(|erasure| (erasure.digest, erasure.time)).collect(),
            counts: Counts { ratings: tables.ratings.len(), edges: tables.trust.len(), ..Counts::default() },
            scale: tables.scale,
            kinds: tables.kinds.clone(),
            model,
        };
        let forgotten: foldhash::HashSet<_> = tables
            .erasures
            .iter()
            .filter(|erasure| erasure.position > engine.model.position)
            .map(|erasure| erasure.digest)
            .collect();
        engine.users.iter_mut().for_each(|user| user.forgotten = forgotten.contains(&user.digest));
        if !forgotten.is_empty() {
            engine.model.silence(|user| engine.users[user as usize].forgotten);
        }
        let users: Vec<UserIx> = tables
            .users
            .ids
            .iter()
            .zip(&tables.users.attributes)
            .map(|(id, attributes)| engine.describe_user(id, attributes))
            .collect();
        let items: Vec<ItemIx> = tables.items.ids.iter().map(|id| engine.catalogue.slot(id)).collect();
        // In order of index, each item goes on the end of its traits' lists.
        let mut described: Vec<_> = items.iter().zip(&tables.items.attributes).collect();
        described.sort_unstable_by_key(|(item, _)| **item);
        described.into_iter().for_each(|(&item, attributes)| engine.describe_item(item, attributes));
        engine.load_ratings(tables, &users, &items);
        for row in &tables.interactions {
            let touch = engine.touch(items[row.item.get()], &tables.kind_names[row.kind as usize], row.time);
            engine.count_touch(&touch, 1);
            engine.users[users[row.user.get()].get()].touches.push(touch);
        }
        for edge in &tables.trust {
            engine.users[users[edge.truster.get()].get()].trusts.push((users[edge.trustee.get()].0, edge.weight));
        }
        for user in &mut engine.users {
            user.touches.sort_unstable_by(|a, b| (a.item, &a.name).cmp(&(b.item, &b.name)));
            user.trusts.sort_unstable_by(|a, b| strongest_first(a, b, &engine.user_ids));
        }
        engine
    }

    fn load_ratings(&mut self, tables: &Tables, users: &[UserIx], items: &[ItemIx]) {
        let (mut by_user, mut by_item) = (vec![0; users.len()], vec![0; items.len()]);
        for row in &tables.ratings {
            by_user[row.user.get()] += 1;
            by_item[row.item.get()] += 1;
        }
        users.iter().zip(by_user).for_each(|(user, count)| self.users[user.get()].ratings.reserve_exact(count));
        let mut raters = vec![Vec::new(); self.catalogue.items.len()];
        items.iter().zip(by_item).for_each(|(item, count)| raters[item.get()].reserve_exact(count));
        for row in &tables.ratings {
            self.users[users[row.user.get()].get()].ratings.push(Entry {
                other: items[row.item.get()].0,
                stars: row.stars,
                time: row.time,
            });
        }
        self.users.par_iter_mut().for_each(|user| user.ratings.sort_unstable_by_key(|entry| (entry.time, entry.other)));
        for user in 0..self.users.len() {
            let ratings = std::mem::take(&mut self.users[user].ratings);
            for entry in &ratings {
                raters[entry.other as usize].push((user as u32, entry.stars));
                self.count_rating(UserIx(user as u32), entry, 1);
            }
            self.users[user].ratings = ratings;
        }
        self.catalogue.items.iter_mut().zip(raters).for_each(|(item, raters)| item.raters = Raters::new(raters));
        items.iter().for_each(|&item| self.catalogue.update_shift(&self.model, item));
    }
}
