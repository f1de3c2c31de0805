//! Predicted ratings: the rating models, bound to the live rows and learning from them between trainings.

mod features;
mod neighbours;
mod predictor;
mod session;
mod similar_users;
mod taste;

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;

pub use predictor::{LIKED, Prediction, Predictor};
pub use similar_users::SimilarUsers;
pub use taste::{Basis, ratings_per_taste};

use crate::{
    cache::Cache,
    dataset::{Entry, ItemIx, NO_INDEX, UserIx},
    domain::Scale,
    math::{add_scaled, prefetch_at},
    models::{Factors, RESIDUAL_UNIT, RatingModel},
    state::{Binding, IndexMap, Pair, State},
};
use taste::Taste;

/// Changed attributes move a rated item's vector by half at this many ratings.
const ATTRIBUTE_BELIEF: f32 = 10.0;
/// New ratings move an item's bias as if it also had this many that agree with the model.
const BIAS_BELIEF: f32 = 8.0;
const TASTE_BYTES: usize = 16 << 20;

/// Its answers are a function of the model and the rows alone, never of the order in which rows came.
pub struct Ratings {
    pub model: Arc<RatingModel>,
    /// A part of its own, which stays when these models are replaced.
    pub similar_users: SimilarUsers,
    /// The store's, which may have changed since the model was trained.
    store_scale: Scale,
    /// Only users who had ratings at training, and are still the same person.
    users: IndexMap,
    items: IndexMap,
    /// For each user, the sum of [`Entry::checksum`] over their ratings as the model reads them.
    checksums: Vec<u32>,
    /// Worked out at the first read after a change, so that writes stay cheap.
    tastes: Cache<UserIx, Taste>,
    /// For each item, and for all of them.
    residuals: Vec<Residuals>,
    all_residuals: Residuals,
    /// Where `is_moved`: the item's vector in each member, for attributes other than those that it was trained with.
    moved: HashMap<ItemIx, Box<[f32]>>,
    /// The same for the items that the model knew only by their attributes, while those are unchanged. There may be many,
    /// so each is worked out when it is first read.
    unrated: Vec<OnceLock<Box<[f32]>>>,
    /// The model's items, by [`Factors::promise`]. Only a large catalogue's order by rating reads it.
    by_promise: OnceLock<Vec<u32>>,
}

/// Of the ratings that the store holds now, against the model as it was trained.
#[derive(Clone, Copy, Default)]
struct Residuals {
    /// In [`RESIDUAL_UNIT`]s.
    sum: i64,
    count: u32,
    is_moved: bool,
}

impl Ratings {
    /// It has yet to be bound.
    pub fn new(model: Arc<RatingModel>, state: &State) -> Self {
        Self {
            similar_users: SimilarUsers::new(Arc::default()),
            store_scale: state.scale,
            users: IndexMap::new(model.users.counts.len()),
            items: IndexMap::new(model.items.ids.len()),
            checksums: Vec::with_capacity(state.user_slots()),
            tastes: Cache::new(TASTE_BYTES),
            residuals: Vec::with_capacity(state.item_slots()),
            all_residuals: Residuals::default(),
            moved: HashMap::default(),
            unrated: vec![OnceLock::new(); model.items.ids.len() - model.items.counts.len()],
            by_promise: OnceLock::new(),
            model,
        }
    }

    /// The user's row in the model, if it has one.
    fn trained(&self, user: UserIx) -> Option<usize> {
        Some(self.users.in_model(user.0)).filter(|&row| row != NO_INDEX).map(|row| row as usize)
    }

    /// A stored rating as the model reads it: with its own index of the item, and on its own scale.
    #[inline(always)]
    fn read(&self, entry: &Entry) -> Entry {
        Entry { other: self.items.in_model(entry.other), stars: self.model_stars(entry.stars), time: entry.time }
    }

    #[inline(always)]
    fn model_stars(&self, stars: f32) -> f32 {
        self.store_scale.stars_on(self.model.scale, stars)
    }

    /// An item's vector in one member, without its shift. An unknown item is taken for an average one.
    #[inline(always)]
    pub fn vector(&self, member: usize, item: Option<ItemIx>) -> Cow<'_, [f32]> {
        let members = &self.model.members;
        match item {
            Some(item) if self.residuals[item.get()].is_moved => {
                self.moved(item)[members[..member].iter().map(Factors::width).sum()..][..members[member].width()].into()
            }
            _ => members[member].item(item.map_or(NO_INDEX, |item| self.items.in_model(item.0))),
        }
    }

    /// Starts loading an item's vectors and its shift into the cache.
    #[inline]
    pub fn prefetch(&self, item: ItemIx) {
        let known = self.items.in_model(item.0);
        self.model.members.iter().for_each(|member| member.items.prefetch(known));
        prefetch_at(&self.residuals, item.get());
        prefetch_at(&self.model.residual_sums, known as usize);
        prefetch_at(&self.model.items.counts, known as usize);
    }

    /// The items that had ratings at the training, from the likeliest to be someone's best rated on.
    pub fn most_promising(&self) -> impl Iterator<Item = ItemIx> {
        let order = self.by_promise.get_or_init(|| {
            let mut items = Vec::from_iter(
                (0..self.model.items.counts.len() as u32).map(|item| (self.model.lead().promise(item), item)),
            );
            items.sort_by(|one, other| other.0.total_cmp(&one.0));
            items.iter().map(|&(_, item)| item).collect()
        });
        order.iter().map(|&item| self.items.in_state()[item as usize]).filter(|&item| item != NO_INDEX).map(ItemIx)
    }

    /// An item's bias in the lead as it was trained.
    pub fn trained_bias(&self, item: Option<ItemIx>) -> f32 {
        self.model.lead().item(item.map_or(NO_INDEX, |item| self.items.in_model(item.0)))[0]
    }

    /// What ratings since training have added to an item's bias: a shrunk sum of the residuals of those that came or went.
    #[inline(always)]
    fn shift(&self, item: ItemIx) -> f32 {
        let (now, known) = (self.residuals[item.get()], self.items.in_model(item.0));
        let sum = (now.sum - self.model.residual_sums.get(known as usize).unwrap_or(&0)) as f32 * RESIDUAL_UNIT;
        let placed = if now.is_moved { self.moved(item)[0] - self.model.lead().item(known)[0] } else { 0.0 };
        let (count, trained) = (now.count as f32, self.model.items.count(known) as f32);
        (sum - placed * (count - trained)) / (BIAS_BELIEF + count + trained)
    }

    fn moved(&self, item: ItemIx) -> &[f32] {
        let (known, items) = (self.items.in_model(item.0), &self.model.items);
        let place = || self.moved_vectors(known, &[], &items.described.values[known as usize]);
        self.moved.get(&item).unwrap_or_else(|| self.unrated[known as usize - items.counts.len()].get_or_init(place))
    }

    /// The vectors of an item whose attribute values have changed since its own were trained.
    fn moved_vectors(&self, known: u32, then: &[u32], now: &[u32]) -> Box<[f32]> {
        let items = &self.model.items;
        let share = ATTRIBUTE_BELIEF / (ATTRIBUTE_BELIEF + items.count(known) as f32);
        let vector = |factors: &Factors| {
            let mut vector = factors.item(known).into_owned();
            add_scaled(&mut vector, share, &factors.item_placement.place(now));
            add_scaled(&mut vector, -share, &factors.item_placement.place(then));
            vector
        };
        self.model.members.iter().flat_map(vector).collect()
    }
}

impl Binding for Ratings {
    fn bind_item(&mut self, state: &State, item: ItemIx) {
        let (stored, items) = (state.item(item), &self.model.items);
        let known = items.ids.find(state.item_id(item)).filter(|_| state.has_item(item));
        let values = stored.values.iter().map(|&place| state.attribute_index().value(place));
        let (row, now) = (known.unwrap_or(NO_INDEX), items.described.vocabulary.places(values));
        let at_training = &items.described.values[row as usize];
        let then = if (row as usize) < items.counts.len() { at_training } else { &[] };
        let is_moved = now != then;
        let moved = (is_moved && now != at_training).then(|| self.moved_vectors(row, then, &now));
        self.items.set(item.0, known);
        self.residuals.resize(self.residuals.len().max(item.get() + 1), Residuals::default());
        self.residuals[item.get()].is_moved = is_moved;
        _ = match moved {
            Some(vectors) => self.moved.insert(item, vectors),
            None => self.moved.remove(&item),
        };
    }

    fn bind_user(&mut self, state: &State, user: UserIx) {
        self.similar_users.bind_user(state, user);
        let is_same_person = state.user(user).exists && !state.erased_since(user, self.model.position);
        let known = self.model.users.ids.find(state.user_id(user));
        self.users.set(user.0, known.filter(|&known| is_same_person && self.model.users.count(known) > 0));
        self.checksums.resize(self.checksums.len().max(user.get() + 1), 0);
        self.tastes.remove(&user);
    }

    fn count(&mut self, user: UserIx, pair: &Pair, sign: i32) {
        let Some(entry) = pair.rating.map(|entry| self.read(&entry)) else { return };
        let residual = self.model.frozen_residual(self.trained(user), entry.other, entry.stars);
        for residuals in [&mut self.residuals[pair.item.get()], &mut self.all_residuals] {
            residuals.sum += i64::from(sign) * residual;
            residuals.count = residuals.count.wrapping_add_signed(sign);
        }
        let checksum = &mut self.checksums[user.get()];
        *checksum = checksum.wrapping_add(entry.checksum().wrapping_mul(sign.cast_unsigned()));
        self.tastes.remove(&user);
    }
}
