//! Applies one change from the log.

use thin_vec::ThinVec;

use super::{Event, State, Update, User};
use crate::{
    dataset::{Entry, InteractionRow, ItemIx, Link, UserIx, seconds, strongest_first},
    domain::{Attributes, Change, Digest, Entity, Id, Kind},
};

impl State {
    /// Returns its effects, for the bindings to follow.
    pub fn apply(&mut self, change: &Change) -> Vec<Update> {
        let mut applying = Applying { state: self, updates: Vec::new() };
        applying.apply(change);
        applying.updates
    }

    /// Sets a user's attributes, and adds the user if they are new.
    pub(super) fn describe_user(&mut self, id: &Id, attributes: &Attributes) -> UserIx {
        let index = UserIx(self.user_ids.add(id));
        self.users.resize_with(self.user_ids.len(), User::default);
        let user = &mut self.users[index.get()];
        if !user.exists {
            (user.exists, user.digest) = (true, id.digest());
            self.by_digest.insert(user.digest, index);
            self.counts.users += 1;
        }
        user.attributes = attributes.clone();
        index
    }

    /// A kind that is newer than the state counts as a new kind does, until the reload that it brings.
    pub(super) fn kind(&self, name: &str) -> Kind {
        self.kinds.get(name).unwrap_or(Kind::VIEW)
    }
}

struct Applying<'a> {
    state: &'a mut State,
    updates: Vec<Update>,
}

impl Applying<'_> {
    fn apply(&mut self, change: &Change) {
        let state = &*self.state;
        match change {
            Change::Rated(rating) => {
                let (stars, time) = (state.scale.to_stars(rating.value), seconds(rating.time));
                let (item, user) = (self.name_item(&rating.item), self.name_user(&rating.user));
                self.change_pair(user, item, |state| {
                    state.unrate(user, item);
                    state.rate(user, Entry { other: item.0, stars, time });
                });
            }
            Change::Interacted(interaction) => {
                let (item, user) = (self.name_item(&interaction.item), self.name_user(&interaction.user));
                let row = InteractionRow::new(user, item, self.state.kind_names.add(&interaction.kind), interaction);
                let event = Event::new(&row, self.state.kind(&interaction.kind));
                self.change_pair(user, item, |state| {
                    state.remove_events(user, item, |other| {
                        (other.name, other.moment()) == (event.name, event.moment())
                    });
                    state.add_event(user, event);
                });
            }
            Change::Trusted(edge) => {
                let (truster, trustee) = (self.name_user(&edge.truster), self.name_user(&edge.trustee));
                self.untrust(truster, trustee);
                self.trust(truster, Link { to: trustee.0, weight: edge.weight as f32 });
            }
            Change::Described { entity: Entity::User, id, attributes } => _ = self.describe_user(id, attributes),
            Change::Described { entity: Entity::Item, id, attributes } => _ = self.describe_item(id, attributes),
            Change::Named { entity: Entity::User, id } => _ = self.name_user(id),
            Change::Named { entity: Entity::Item, id } => _ = self.name_item(id),
            Change::Unrated { user, item } => {
                if let Some((user, item)) = state.find_user(user).zip(state.find_item(item)) {
                    self.change_pair(user, item, |state| state.unrate(user, item));
                }
            }
            Change::Uninteracted { user, item } => {
                if let Some((user, item)) = state.find_user(user).zip(state.find_item(item)) {
                    self.change_pair(user, item, |state| state.remove_events(user, item, |_| true));
                }
            }
            Change::Untrusted { truster, trustee } => {
                if let Some((truster, trustee)) = state.find_user(truster).zip(state.find_user(trustee)) {
                    self.untrust(truster, trustee);
                }
            }
            Change::ItemDeleted(id) => state.find_item(id).into_iter().for_each(|item| self.delete_item(item)),
            Change::UserErased(erasure) => {
                self.state.erasures.insert(erasure.digest, *erasure);
                self.state.accounts.erase(erasure.digest);
                self.remove_user(erasure.digest);
            }
            Change::Merged(merge) => {
                self.state.accounts.merge(merge);
                self.remove_user(merge.from.digest());
                self.name_user(&merge.into);
            }
            Change::Defined(_) => {}
        }
    }

    fn name_user(&mut self, id: &Id) -> UserIx {
        self.state.find_user(id).unwrap_or_else(|| self.describe_user(id, &Attributes::default()))
    }

    fn name_item(&mut self, id: &Id) -> ItemIx {
        self.state.find_item(id).unwrap_or_else(|| self.describe_item(id, &Attributes::default()))
    }

    fn describe_user(&mut self, id: &Id, attributes: &Attributes) -> UserIx {
        let user = self.state.describe_user(id, attributes);
        self.updates.push(Update::User(user));
        user
    }

    fn describe_item(&mut self, id: &Id, attributes: &Attributes) -> ItemIx {
        self.state.counts.items += usize::from(self.state.find_item(id).is_none());
        let item = self.state.catalogue.describe(id, attributes);
        self.updates.push(Update::Item(item));
        item
    }

    fn change_pair(&mut self, user: UserIx, item: ItemIx, change: impl FnOnce(&mut State)) {
        let pair = |state: &State| state.user(user).pair(item, state.item(item).raters.has(user));
        let (before, periods) = (pair(self.state), self.state.periods_holding(user, item));
        change(self.state);
        let periods_after = self.state.periods_holding(user, item);
        self.state.sales.follow(item, &periods, &periods_after);
        self.updates.push(Update::Pair { user, before, after: pair(self.state) });
    }

    fn trust(&mut self, truster: UserIx, edge: Link) {
        let State { users, user_ids, counts, .. } = &mut *self.state;
        let trusts = &mut users[truster.get()].trusts;
        trusts.insert(trusts.partition_point(|other| strongest_first(other, &edge, user_ids).is_lt()), edge);
        insert_sorted(&mut users[edge.to as usize].followers, truster);
        counts.edges += 1;
        self.updates.push(Update::User(truster));
    }

    fn untrust(&mut self, truster: UserIx, trustee: UserIx) {
        let State { users, counts, .. } = &mut *self.state;
        if remove_sorted(&mut users[trustee.get()].followers, truster) {
            users[truster.get()].trusts.retain(|edge| edge.to != trustee.0);
            counts.edges -= 1;
            self.updates.push(Update::User(truster));
        }
    }

    fn delete_item(&mut self, item: ItemIx) {
        let last_user = |state: &State| {
            state.item(item).raters.last().map(|rater| rater.user()).max(state.item(item).audience.last().copied())
        };
        while let Some(user) = last_user(self.state) {
            self.change_pair(user, item, |state| {
                state.unrate(user, item);
                state.remove_events(user, item, |_| true);
            });
        }
        self.state.catalogue.remove(item);
        self.state.counts.items -= 1;
        self.updates.push(Update::Item(item));
    }

    /// It takes time in proportion to the user's own rows.
    fn remove_user(&mut self, digest: Digest) {
        let Some(user) = self.state.by_digest.remove(&digest) else { return };
        self.state.uncount_sales(user);
        while let Some(&follower) = self.state.user(user).followers.last() {
            self.untrust(follower, user);
        }
        let State { users, user_ids, catalogue, counts, .. } = &mut *self.state;
        let gone = std::mem::take(&mut users[user.get()]);
        gone.trusts.iter().for_each(|edge| _ = remove_sorted(&mut users[edge.to as usize].followers, user));
        for pair in gone.pairs() {
            let item = &mut catalogue.items[pair.item.get()];
            item.raters.remove(user);
            remove_sorted(&mut item.audience, user);
            self.updates.push(Update::Pair { user, before: Some(pair), after: None });
        }
        counts.ratings -= gone.ratings.len();
        counts.interactions -= gone.events.len();
        counts.edges -= gone.trusts.len();
        counts.users -= 1;
        user_ids.remove(user.0);
        self.updates.push(Update::User(user));
    }
}

impl State {
    fn rate(&mut self, user: UserIx, entry: Entry) {
        let ratings = &mut self.users[user.get()].ratings;
        ratings.insert(ratings.partition_point(|other| (other.time, other.other) < (entry.time, entry.other)), entry);
        self.catalogue.items[entry.other as usize].raters.insert(user, entry.stars);
        self.counts.ratings += 1;
    }

    fn unrate(&mut self, user: UserIx, item: ItemIx) {
        if self.catalogue.items[item.get()].raters.remove(user) {
            self.users[user.get()].ratings.retain(|entry| entry.other != item.0);
            self.counts.ratings -= 1;
        }
    }

    fn add_event(&mut self, user: UserIx, event: Event) {
        insert_sorted(&mut self.catalogue.items[event.item.get()].audience, user);
        let events = &mut self.users[user.get()].events;
        events.insert(events.partition_point(|other| other.moment() <= event.moment()), event);
        self.counts.interactions += 1;
    }

    fn remove_events(&mut self, user: UserIx, item: ItemIx, goes: impl Fn(&Event) -> bool) {
        let events = &mut self.users[user.get()].events;
        self.counts.interactions -= events.extract_if(.., |event| event.item == item && goes(event)).count();
        if events.iter().all(|event| event.item != item) {
            remove_sorted(&mut self.catalogue.items[item.get()].audience, user);
        }
    }
}

fn insert_sorted(users: &mut ThinVec<UserIx>, user: UserIx) {
    _ = users.binary_search(&user).map_err(|place| users.insert(place, user));
}

/// Whether the user was there.
fn remove_sorted(users: &mut ThinVec<UserIx>, user: UserIx) -> bool {
    users.binary_search(&user).map(|place| users.remove(place)).is_ok()
}
