//! The sample as a shop: its viewers' baskets, and visitors who buy from the lists that they are shown.

use super::{FIRST_SECOND, Sample, id};
use crate::{
    domain::{Id, Interaction, PURCHASE, Time},
    math::Random,
};

/// The chance that a visitor buys a film of their genre when it is shown, and any other.
const FAVOURITE_CHANCE: f32 = 0.03;
const OTHER_CHANCE: f32 = 0.003;
/// Past this many visitors the first ones come back, so that a long demo stays small.
const VISITORS: usize = 5000;

/// Someone who has just come, and likes one genre.
pub struct Shopper {
    pub id: Id,
    genre: usize,
}

impl Sample {
    /// Two baskets for each viewer: one long ago, and one in the fortnight before `now`. A film is often
    /// bought with the next of its genre.
    pub fn purchases(&self, now: Time) -> Vec<Interaction> {
        let (mut random, mut lines) = (self.seed.named("purchases").random(), Vec::new());
        for user in 0..self.viewers.len() {
            let long_ago = 1000 * (FIRST_SECOND + random.below(300 * 86_400) as i64);
            for time in [long_ago, now.0 - 1000 * random.below(14 * 86_400) as i64] {
                let first = self.choose(user, &mut random);
                let mut basket = vec![first, (first + 6) % self.films.len(), self.choose(user, &mut random)];
                basket.truncate(1 + random.below(3).max(random.below(3)));
                lines.extend(basket.into_iter().map(|item| purchase(id(user), item, Some(Time(time)))));
            }
        }
        lines
    }

    pub(super) fn shopper(&self, number: usize) -> Shopper {
        Shopper { id: Id::trusted(&format!("visitor-{}", number % VISITORS + 1)), genre: number % VISITORS % 6 }
    }
}

fn purchase(user: Id, item: usize, time: Option<Time>) -> Interaction {
    let price = [4.99, 7.99, 12.99][item / 6 % 3];
    Interaction { quantity: Some(1.0), value: Some(price), ..Interaction::new(user, id(item), PURCHASE.into(), time) }
}

impl Shopper {
    /// What they look at before they reach the home page.
    pub(super) fn views(&self, random: &mut Random) -> Vec<Interaction> {
        let mut view =
            |_| Interaction::new(self.id.clone(), id(6 * random.below(20) + self.genre), "view".into(), None);
        (0..3).map(&mut view).collect()
    }

    pub(super) fn buy(&self, shown: &[Id], random: &mut Random) -> Vec<Interaction> {
        let films = shown.iter().filter_map(|item| item.as_str().parse::<usize>().ok()?.checked_sub(1));
        let bought = films
            .filter(|film| random.fraction() < if film % 6 == self.genre { FAVOURITE_CHANCE } else { OTHER_CHANCE });
        bought.map(|film| purchase(self.id.clone(), film, None)).collect()
    }
}
