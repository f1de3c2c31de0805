//! The sample's viewers as they go on rating, for the demo.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{Sample, Shopper, id};
use crate::{
    domain::{Id, Interaction, Rating},
    math::Random,
};

/// Ratings at a time: usually, and while the viewers go over their old ones.
const TRICKLE: usize = 2;
const RUSH: usize = 60;

pub struct Audience {
    sample: Sample,
    random: Random,
    /// The pairs that have a rating, oldest first.
    rated: VecDeque<(usize, usize)>,
    known: HashSet<(usize, usize)>,
    /// Past this many ratings they only revise, so that every list keeps something unseen.
    most: usize,
    /// How many of the oldest ratings no longer hold.
    outdated: usize,
    shoppers: usize,
}

impl Audience {
    pub fn new(sample: Sample) -> Self {
        let rated: VecDeque<_> = sample.history().into_iter().map(|(pair, _)| pair).collect();
        let (random, known) = (sample.seed.named("audience").random(), rated.iter().copied().collect());
        Self { most: 2 * rated.len(), outdated: 0, shoppers: 0, sample, random, rated, known }
    }

    /// Everyone comes to like the opposite of what they did, and sets about revising their ratings.
    pub fn shift(&mut self) {
        self.sample.viewers.iter_mut().for_each(|viewer| viewer.favourite = (viewer.favourite + 3) % 6);
        self.sample.films.iter_mut().for_each(|film| film.quality = -film.quality);
        self.outdated = self.rated.len();
    }

    /// Someone to make a list for. One in twelve is a stranger.
    pub fn visitor(&mut self) -> Id {
        id(self.random.below(self.sample.viewers.len() * 12 / 11))
    }

    /// The next one to come, with what they look at first.
    pub fn shopper(&mut self) -> (Shopper, Vec<Interaction>) {
        let shopper = self.sample.shopper(self.shoppers);
        self.shoppers += 1;
        let views = shopper.views(&mut self.random);
        (shopper, views)
    }

    pub fn purchases(&mut self, shopper: &Shopper, shown: &[Id]) -> Vec<Interaction> {
        shopper.buy(shown, &mut self.random)
    }

    /// The next few, undated.
    pub fn ratings(&mut self) -> Vec<Rating> {
        (0..if self.outdated > 0 { RUSH } else { TRICKLE }).filter_map(|_| self.rating()).collect()
    }

    fn rating(&mut self) -> Option<Rating> {
        let pair = if self.outdated > 0 || self.rated.len() >= self.most {
            self.outdated = self.outdated.saturating_sub(1);
            self.rated.pop_front()?
        } else {
            let user = self.random.below(self.sample.viewers.len());
            Some((user, self.sample.choose(user, &mut self.random))).filter(|&pair| self.known.insert(pair))?
        };
        self.rated.push_back(pair);
        Some(self.sample.rating(pair, &mut self.random))
    }
}
