//! A store's rows in memory, with ids as indexes and ratings as stars.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashSet;
use rayon::prelude::*;
use smol_str::SmolStr;

use super::{ItemIx, Register, UserIx};
use crate::domain::{
    Attributes, Change, Definition, Edge, Entity, Erasure, Id, Interaction, Kind, Kinds, Merge, Rating, Scale, Time,
};

/// Whole seconds since 1970, which is all that the models need of a time.
pub type Seconds = u32;
/// The time of a row that has none.
pub const UNDATED: Seconds = 0;

pub fn seconds(time: Option<Time>) -> Seconds {
    time.map_or(UNDATED, |time| (time.0 / 1000).clamp(1, i64::from(Seconds::MAX)) as Seconds)
}

/// Past the second.
pub fn millis(time: Option<Time>) -> u16 {
    time.map_or(0, |time| time.0.rem_euclid(1000) as u16)
}

fn moment(time: Seconds, millis: u16) -> Option<Time> {
    (time != UNDATED).then(|| Time(i64::from(time) * 1000 + i64::from(millis)))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RatingRow {
    pub user: UserIx,
    pub item: ItemIx,
    pub stars: f32,
    pub time: Seconds,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct InteractionRow {
    pub user: UserIx,
    pub item: ItemIx,
    /// A place in [`Tables::kind_names`].
    pub kind: u32,
    pub time: Seconds,
    /// Past the second. They tell one event from another.
    pub millis: u16,
    pub is_return: bool,
}

impl InteractionRow {
    pub fn new(user: UserIx, item: ItemIx, kind: u32, interaction: &Interaction) -> Self {
        let millis = millis(interaction.time);
        Self { user, item, kind, time: seconds(interaction.time), millis, is_return: interaction.is_return() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EdgeRow {
    pub truster: UserIx,
    pub trustee: UserIx,
    pub weight: f32,
}

/// All users, or all items.
#[derive(Debug, Clone, Default)]
pub struct Entities {
    pub ids: Register,
    pub attributes: Vec<Attributes>,
}

impl Entities {
    fn add(&mut self, id: &Id) -> u32 {
        let place = self.ids.add(id);
        self.attributes.resize(self.ids.len(), Attributes::default());
        place
    }

    /// Puts the most rated first, then the most interacted with, then goes by id. Returns each old index's new one.
    fn sort(&mut self, ratings: impl Iterator<Item = usize>, interactions: impl Iterator<Item = usize>) -> Vec<u32> {
        let mut counts = vec![[0_u32; 2]; self.ids.len()];
        ratings.for_each(|index| counts[index][0] += 1);
        interactions.for_each(|index| counts[index][1] += 1);
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.par_sort_unstable_by_key(|&old| (Reverse(counts[old]), &self.ids[old]));
        *self = Self {
            ids: order.iter().map(|&old| self.ids[old].clone()).collect(),
            attributes: order.iter().map(|&old| self.attributes[old].clone()).collect(),
        };
        let mut moved = vec![0; order.len()];
        for (new, old) in (0..).zip(order) {
            moved[old] = new;
        }
        moved
    }
}

/// Rows are added as they come. A source that may repeat a pair calls [`Tables::drop_repeats`] after.
#[derive(Debug, Clone)]
pub struct Tables {
    pub scale: Scale,
    /// The log position that these rows reflect.
    pub position: i64,
    pub users: Arc<Entities>,
    pub items: Arc<Entities>,
    pub ratings: Vec<RatingRow>,
    pub interactions: Vec<InteractionRow>,
    pub kind_names: Register<SmolStr>,
    /// What each kind of interaction means.
    pub kinds: Kinds,
    pub trust: Vec<EdgeRow>,
    pub erasures: Vec<Erasure>,
    pub merges: Vec<Merge>,
    pub definitions: Vec<Definition>,
    /// Of every attribute that an item has ever had.
    pub attribute_names: Vec<SmolStr>,
    /// What the store signs the ids of lists with.
    pub signing_key: String,
    /// The rated pairs that were written after the position that the reader asked about.
    pub fresh: HashSet<(UserIx, ItemIx)>,
}

impl Tables {
    pub fn new(scale: Scale) -> Self {
        Self {
            scale,
            position: 0,
            users: Arc::default(),
            items: Arc::default(),
            ratings: Vec::new(),
            interactions: Vec::new(),
            kind_names: Register::default(),
            kinds: Kinds::default(),
            trust: Vec::new(),
            erasures: Vec::new(),
            merges: Vec::new(),
            definitions: Vec::new(),
            attribute_names: Vec::new(),
            signing_key: String::new(),
            fresh: HashSet::default(),
        }
    }

    fn user(&mut self, id: &Id) -> UserIx {
        UserIx(self.users.ids.find(id).unwrap_or_else(|| Arc::make_mut(&mut self.users).add(id)))
    }

    fn item(&mut self, id: &Id) -> ItemIx {
        ItemIx(self.items.ids.find(id).unwrap_or_else(|| Arc::make_mut(&mut self.items).add(id)))
    }

    pub fn add_rating(&mut self, rating: &Rating) -> RatingRow {
        let (user, item) = (self.user(&rating.user), self.item(&rating.item));
        let row = RatingRow { user, item, stars: self.scale.to_stars(rating.value), time: seconds(rating.time) };
        self.ratings.push(row);
        row
    }

    pub fn add_interaction(&mut self, interaction: &Interaction) {
        let (user, item) = (self.user(&interaction.user), self.item(&interaction.item));
        let kind = self.kind_names.add(&interaction.kind);
        self.interactions.push(InteractionRow::new(user, item, kind, interaction));
    }

    pub fn add_edge(&mut self, edge: &Edge) {
        let (truster, trustee) = (self.user(&edge.truster), self.user(&edge.trustee));
        self.trust.push(EdgeRow { truster, trustee, weight: edge.weight as f32 });
    }

    /// The attributes of a user or item, who is added if new.
    pub fn attributes_mut(&mut self, entity: Entity, id: &Id) -> &mut Attributes {
        let entities = Arc::make_mut(match entity {
            Entity::User => &mut self.users,
            Entity::Item => &mut self.items,
        });
        let place = entities.add(id);
        &mut entities.attributes[place as usize]
    }

    /// The interactions that show interest in their items, each with what its kind means.
    pub fn welcome(&self) -> impl Iterator<Item = (&InteractionRow, Kind)> + Clone {
        let kinds: Arc<[_]> = self.kind_names.iter().map(|name| self.kinds.get(name)).collect();
        let kept = self.interactions.iter().filter(|row| !row.is_return);
        kept.filter_map(move |row| Some((row, kinds[row.kind as usize].filter(|kind| kind.is_welcome())?)))
    }

    /// Ratings and interactions.
    pub fn rows(&self) -> usize {
        self.ratings.len() + self.interactions.len()
    }

    /// The row as it would be posted.
    pub fn rating(&self, row: &RatingRow) -> Rating {
        Rating {
            user: self.users.ids[row.user.get()].clone(),
            item: self.items.ids[row.item.get()].clone(),
            value: self.scale.to_rating(row.stars),
            time: moment(row.time, 0),
        }
    }

    /// The ratings and interactions, as the log would tell them. Of a quantity, only its sign is known.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let interaction = |row: &InteractionRow| {
            let (user, item) = (self.users.ids[row.user.get()].clone(), self.items.ids[row.item.get()].clone());
            let plain =
                Interaction::new(user, item, self.kind_names[row.kind as usize].clone(), moment(row.time, row.millis));
            Change::Interacted(Interaction { quantity: row.is_return.then_some(-1.0), ..plain })
        };
        self.ratings.iter().map(|row| Change::Rated(self.rating(row))).chain(self.interactions.iter().map(interaction))
    }

    /// The user, item and time of every rating and interaction.
    pub fn activity(&self) -> impl Iterator<Item = (UserIx, ItemIx, Seconds)> + Clone {
        let rated = self.ratings.iter().map(|row| (row.user, row.item, row.time));
        rated.chain(self.interactions.iter().map(|row| (row.user, row.item, row.time)))
    }

    /// Keeps one row per key as the store would: the later time wins, and on a tie the later row.
    pub fn drop_repeats(&mut self) {
        keep_latest(&mut self.ratings, |row| (row.user, row.item), |row| row.time);
        keep_latest(&mut self.interactions, |row| (row.user, row.item, row.kind, row.time, row.millis), |_| UNDATED);
        keep_latest(&mut self.trust, |row| (row.truster, row.trustee), |_| UNDATED);
    }

    /// Orders everything by content alone, so that a model does not depend on the order of arrival.
    pub fn sort(&mut self) {
        self.renumber();
        self.ratings.par_sort_unstable_by_key(|row| (row.user, row.time, row.item));
        self.interactions.par_sort_unstable_by_key(|row| {
            (row.user, row.time, row.millis, row.item, &self.kind_names[row.kind as usize])
        });
        self.trust.par_sort_unstable_by_key(|row| (row.truster, row.trustee));
    }

    /// Puts the most used users and items first, where they share cache lines.
    pub fn renumber(&mut self) {
        let users = Arc::make_mut(&mut self.users)
            .sort(self.ratings.iter().map(|row| row.user.get()), self.interactions.iter().map(|row| row.user.get()));
        let items = Arc::make_mut(&mut self.items)
            .sort(self.ratings.iter().map(|row| row.item.get()), self.interactions.iter().map(|row| row.item.get()));
        let user = |old: UserIx| UserIx(users[old.get()]);
        let moved = |old: UserIx, item: ItemIx| (user(old), ItemIx(items[item.get()]));
        self.ratings.iter_mut().for_each(|row| (row.user, row.item) = moved(row.user, row.item));
        self.interactions.iter_mut().for_each(|row| (row.user, row.item) = moved(row.user, row.item));
        self.fresh = self.fresh.iter().map(|pair| moved(pair.0, pair.1)).collect();
        self.trust.iter_mut().for_each(|row| (row.truster, row.trustee) = (user(row.truster), user(row.trustee)));
    }

    /// The same users, items and edges, with only the ratings and interactions whose pair and time are kept.
    pub fn filtered(&self, keep: impl Fn(UserIx, ItemIx, Seconds) -> bool + Sync) -> Self {
        Self {
            position: self.position,
            users: self.users.clone(),
            items: self.items.clone(),
            ratings: kept(&self.ratings, |row| keep(row.user, row.item, row.time)),
            interactions: kept(&self.interactions, |row| keep(row.user, row.item, row.time)),
            kind_names: self.kind_names.clone(),
            kinds: self.kinds.clone(),
            trust: self.trust.clone(),
            erasures: self.erasures.clone(),
            ..Self::new(self.scale)
        }
    }
}

/// Room that is never written to takes no memory, where a vector that grows is held twice for a moment.
fn kept<T: Copy>(rows: &[T], keep: impl Fn(&&T) -> bool) -> Vec<T> {
    let mut kept = Vec::with_capacity(rows.len());
    kept.extend(rows.iter().filter(keep));
    kept.shrink_to_fit();
    kept
}

fn keep_latest<T: Send, K: Ord>(rows: &mut Vec<T>, key: impl Fn(&T) -> K + Sync, time: impl Fn(&T) -> Seconds + Sync) {
    rows.reverse();
    rows.par_sort_by_key(|row| (key(row), Reverse(time(row))));
    rows.dedup_by_key(|row| key(row));
}
