//! Applies one change from the log.

use smol_str::SmolStr;

use super::{Engine, User, user::Touch};
use crate::{
    dataset::{Entry, ItemIx, Seconds, UserIx, seconds, strongest_first},
    domain::{Attributes, Change, Entity, Erasure, Id, Kind},
};

impl Engine {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Rated(rating) => {
                let (user, item) = (self.name_user(&rating.user), self.name_item(&rating.item));
                self.unrate(user, item);
                self.rate(
                    user,
                    Entry { other: item.0, stars: self.scale.to_stars(rating.value), time: seconds(rating.time) },
                );
            }
            Change::Interacted(interaction) => {
                let (user, item) = (self.name_user(&interaction.user), self.name_item(&interaction.item));
                self.untouch(user, |touch| touch.item == item.0 && touch.name == interaction.kind);
                let touch = self.touch(item, &interaction.kind, seconds(interaction.time));
                self.count_touch(&touch, 1);
                let touches = &mut self.users[user.get()].touches;
                touches.insert(
                    touches.partition_point(|other| (other.item, &other.name) < (touch.item, &touch.name)),
                    touch,
                );
            }
            Change::Trusted(edge) => {
                let (truster, trustee) = (self.name_user(&edge.truster), self.name_user(&edge.trustee));
                self.untrust(truster, trustee);
                let (user, edge) = (&mut self.users[truster.get()], (trustee.0, edge.weight as f32));
                user.trusts.insert(
                    user.trusts.partition_point(|other| strongest_first(other, &edge, &self.user_ids).is_lt()),
                    edge,
                );
                user.changed();
                self.counts.edges += 1;
            }
            Change::Described { entity: Entity::User, id, attributes } => _ = self.describe_user(id, attributes),
            Change::Described { entity: Entity::Item, id, attributes } => {
                let item = self.catalogue.slot(id);
                self.describe_item(item, attributes);
            }
            Change::Named { entity: Entity::User, id } => _ = self.name_user(id),
            Change::Named { entity: Entity::Item, id } => _ = self.name_item(id),
            Change::Unrated { user, item } => {
                if let Some((user, item)) = self.find_user(user).zip(self.find_item(item)) {
                    self.unrate(user, item);
                }
            }
            Change::Uninteracted { user, item } => {
                if let Some((user, item)) = self.find_user(user).zip(self.find_item(item)) {
                    self.untouch(user, |touch| touch.item == item.0);
                }
            }
            Change::Untrusted { truster, trustee } => {
                if let Some((truster, trustee)) = self.find_user(truster).zip(self.find_user(trustee)) {
                    self.untrust(truster, trustee);
                }
            }
            Change::ItemDeleted(id) => self.find_item(id).into_iter().for_each(|item| self.delete_item(item)),
            Change::UserErased(erasure) => self.erase(erasure),
        }
    }

    fn name_user(&mut self, id: &Id) -> UserIx {
        self.find_user(id).unwrap_or_else(|| self.describe_user(id, &Attributes::default()))
    }

    fn name_item(&mut self, id: &Id) -> ItemIx {
        self.find_item(id).unwrap_or_else(|| {
            let item = self.catalogue.slot(id);
            self.describe_item(item, &Attributes::default());
            item
        })
    }

    pub(super) fn describe_user(&mut self, id: &Id, attributes: &Attributes) -> UserIx {
        let (index, traits) = (UserIx(self.user_ids.add(id)), self.user_traits(attributes));
        self.users.resize_with(self.user_ids.len(), || User { digest: id.digest(), ..User::default() });
        let user = &mut self.users[index.get()];
        self.counts.users += usize::from(!user.present);
        (user.present, user.attributes, user.traits) = (true, attributes.clone(), traits);
        user.changed();
        index
    }

    pub(super) fn describe_item(&mut self, item: ItemIx, attributes: &Attributes) {
        self.counts.items += usize::from(!self.item(item).present);
        self.catalogue.describe(&self.model, item, Some(attributes));
    }

    /// Adds a rating to its user's and its item's sums, or with a `sign` of −1 takes it away.
    pub(super) fn count_rating(&mut self, user: UserIx, entry: &Entry, sign: i32) {
        let checksum = &mut self.users[user.get()].checksum;
        *checksum = checksum.wrapping_add(entry.checksum().wrapping_mul(sign as u32));
        let residual = self.model.frozen_residual(self.trained(user.0), entry.other, entry.stars);
        self.catalogue.items[entry.other as usize].residual_sum += i64::from(sign) * residual;
        self.catalogue.count(entry.other, self.model.ranker.freshness(entry.time), sign);
    }

    fn rate(&mut self, index: UserIx, entry: Entry) {
        let (user, raters) = (&mut self.users[index.get()], &mut self.catalogue.items[entry.other as usize].raters);
        user.ratings
            .insert(user.ratings.partition_point(|other| (other.time, other.other) < (entry.time, entry.other)), entry);
        user.changed();
        raters.insert(index.0, entry.stars);
        self.counts.ratings += 1;
        self.count_rating(index, &entry, 1);
        self.catalogue.update_shift(&self.model, ItemIx(entry.other));
    }

    fn unrate(&mut self, index: UserIx, item: ItemIx) {
        let (user, raters) = (&mut self.users[index.get()], &mut self.catalogue.items[item.get()].raters);
        if !raters.remove(index.0) {
            return;
        }
        let Some(place) = user.ratings.iter().rposition(|entry| entry.other == item.0) else { return };
        let entry = user.ratings.remove(place);
        user.changed();
        self.counts.ratings -= 1;
        self.count_rating(index, &entry, -1);
        self.catalogue.update_shift(&self.model, item);
    }

    /// A kind that the settings no longer list counts for nothing.
    pub(super) fn touch(&self, item: ItemIx, name: &SmolStr, time: Seconds) -> Touch {
        Touch {
            item: item.0,
            name: name.clone(),
            kind: self.kinds.get(name).unwrap_or(Kind { weight: 0.0, hides: false }),
            time,
        }
    }

    pub(super) fn count_touch(&mut self, touch: &Touch, sign: i32) {
        self.counts.interactions = self.counts.interactions.saturating_add_signed(sign as isize);
        if touch.kind.is_welcome() {
            self.catalogue.count(touch.item, self.model.ranker.freshness(touch.time), sign);
        }
    }

    fn untouch(&mut self, user: UserIx, goes: impl Fn(&Touch) -> bool) {
        let gone: Vec<_> = self.users[user.get()].touches.extract_if(.., |touch| goes(touch)).collect();
        gone.iter().for_each(|touch| self.count_touch(touch, -1));
        self.users[user.get()].touches_changed();
    }

    fn untrust(&mut self, truster: UserIx, trustee: UserIx) {
        let user = &mut self.users[truster.get()];
        if let Some(place) = user.trusts.iter().position(|edge| edge.0 == trustee.0) {
            user.trusts.remove(place);
            user.changed();
            self.counts.edges -= 1;
        }
    }

    fn delete_item(&mut self, item: ItemIx) {
        while let Some(&(user, _)) = self.item(item).raters.last() {
            self.unrate(UserIx(user), item);
        }
        for user in (0..self.users.len() as u32).map(UserIx) {
            if self.user(user).touches.binary_search_by_key(&item.0, |touch| touch.item).is_ok() {
                self.untouch(user, |touch| touch.item == item.0);
            }
        }
        self.counts.items -= 1;
        self.catalogue.describe(&self.model, item, None);
    }

    fn erase(&mut self, erasure: &Erasure) {
        self.erasures.insert(erasure.digest, erasure.time);
        let Some(index) = self.users.iter().position(|user| user.digest == erasure.digest) else { return };
        let user = UserIx(index as u32);
        while let Some(entry) = self.user(user).ratings.last() {
            self.unrate(user, ItemIx(entry.other));
        }
        self.untouch(user, |_| true);
        (0..self.users.len() as u32).for_each(|truster| self.untrust(UserIx(truster), user));
        let gone = std::mem::replace(
            &mut self.users[index],
            User { digest: erasure.digest, forgotten: true, ..User::default() },
        );
        self.model.silence(|other| other == user.0);
        self.counts.edges -= gone.trusts.len();
        self.counts.users -= usize::from(gone.present);
    }
}
