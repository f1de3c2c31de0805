//! Who rated one item, and how.

use thin_vec::ThinVec;

use crate::{
    dataset::{Link, UserIx},
    math::prefetch,
};

/// An item that at least one user in this many has rated gets a bitmap, which then takes about as much room as its list.
const WORD: u32 = u32::BITS;
const STEPS_PER_STAR: f32 = 8192.0;

#[derive(Default)]
pub struct Raters {
    /// In order of user.
    list: ThinVec<Rater>,
    /// Empty, or one for each [`WORD`] users.
    bitmap: ThinVec<Word>,
}

/// There is one for each rating, so it is kept small.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct Rater {
    user: UserIx,
    steps: u16,
}

impl Rater {
    pub(super) fn new(user: UserIx, stars: f32) -> Self {
        Self { user, steps: (stars * STEPS_PER_STAR).round() as u16 }
    }

    #[inline(always)]
    pub fn user(self) -> UserIx {
        self.user
    }

    #[inline(always)]
    pub fn stars(self) -> f32 {
        f32::from(self.steps) / STEPS_PER_STAR
    }
}

#[derive(Clone, Copy, Default)]
struct Word {
    /// Which of its users are in the list, and how many users before them are.
    bits: u32,
    before: u32,
}

impl std::ops::Deref for Raters {
    type Target = [Rater];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

impl Raters {
    /// `list` is in order of user.
    pub(super) fn new(list: ThinVec<Rater>) -> Self {
        let mut raters = Self { list, bitmap: ThinVec::new() };
        raters.map_if_dense();
        raters
    }

    /// The length of a bitmap that reaches the last of them.
    fn words(&self) -> usize {
        self.list.last().map_or(0, |last| (last.user.0 / WORD) as usize + 1)
    }

    fn map_if_dense(&mut self) {
        let words = self.words();
        if words > self.len() {
            return;
        }
        self.bitmap = thin_vec::thin_vec![Word::default(); words];
        for &Rater { user: UserIx(user), .. } in &self.list {
            self.bitmap[(user / WORD) as usize].bits |= 1 << (user % WORD);
        }
        (1..words).for_each(|word| {
            self.bitmap[word].before = self.bitmap[word - 1].before + self.bitmap[word - 1].bits.count_ones()
        });
    }

    /// `user` must not be among them yet.
    pub(super) fn insert(&mut self, user: UserIx, stars: f32) {
        let before = self.len() as u32;
        let place = self.list.partition_point(|rater| rater.user() < user);
        self.list.insert(place, Rater::new(user, stars));
        if self.words() > 2 * self.len() {
            self.bitmap = ThinVec::new();
        }
        if self.bitmap.is_empty() {
            return self.map_if_dense();
        }
        let words = self.words();
        self.bitmap.resize(words, Word { bits: 0, before });
        self.flip(user, 1);
    }

    pub fn has(&self, user: UserIx) -> bool {
        self.place(user).is_some()
    }

    fn place(&self, user: UserIx) -> Option<usize> {
        self.list.binary_search_by_key(&user, |rater| rater.user).ok()
    }

    /// Whether `user` was among them.
    pub(super) fn remove(&mut self, user: UserIx) -> bool {
        let Some(place) = self.place(user) else { return false };
        self.list.remove(place);
        let words = self.words();
        self.bitmap.truncate(words);
        self.flip(user, -1);
        true
    }

    fn flip(&mut self, UserIx(user): UserIx, change: i32) {
        if let Some([own, later @ ..]) = self.bitmap.get_mut((user / WORD) as usize..) {
            own.bits ^= 1 << (user % WORD);
            later.iter_mut().for_each(|word| word.before = word.before.wrapping_add_signed(change));
        }
    }

    /// Starts loading the bitmap into the cache, if a search for this many `users` will read most of it.
    #[inline(always)]
    pub fn prefetch(&self, users: usize) {
        if size_of_val(&self.bitmap[..]) <= 64 * users {
            prefetch(&self.bitmap);
        }
    }

    /// Shows `found` each of the weighted `users` who rated this item, with their rating.
    /// The searches go in step, so that their cache misses overlap.
    #[inline(always)]
    pub fn among<'a>(&'a self, users: &[Link], mut found: impl FnMut(Link, &'a Rater)) {
        let (list, bitmap) = (&self.list[..], &self.bitmap[..]);
        for users in users.chunks(64).filter(|_| !list.is_empty()) {
            let (mut hits, mut count) = ([(0, 0); 64], 0);
            let mut note = |which: usize, place: u32, is_hit: bool| {
                hits[count] = (which as u32, place);
                count += usize::from(is_hit);
            };
            if bitmap.is_empty() {
                let (mut places, mut size) = ([0; 64], list.len());
                while size > 1 {
                    let half = size / 2;
                    for (place, user) in places.iter_mut().zip(users) {
                        *place += half * usize::from(list[*place + half].user().0 <= user.to);
                    }
                    size -= half;
                }
                for (which, (user, place)) in users.iter().zip(places).enumerate() {
                    note(which, place as u32, list[place].user().0 == user.to);
                }
            } else {
                for (which, &Link { to: user, .. }) in users.iter().enumerate() {
                    let (Word { bits, before }, bit) =
                        (bitmap.get((user / WORD) as usize).copied().unwrap_or_default(), 1 << (user % WORD));
                    note(which, before + (bits & (bit - 1)).count_ones(), bits & bit != 0);
                }
            }
            for &(which, place) in &hits[..count] {
                found(users[which as usize], &list[place as usize]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::math::Seed;

    #[test]
    fn they_agree_with_a_plain_map_with_and_without_the_bitmap() {
        let (mut random, mut raters, mut plain) = (Seed::new(1).random(), Raters::default(), BTreeMap::new());
        let (everyone, mut mapped) = ((0..1500).map(|user| Link::new(user, 1.0)).collect::<Vec<_>>(), Vec::new());
        for step in 0..600 {
            let user = UserIx(300 + random.below(200 + step) as u32);
            if plain.remove(&user).is_none() {
                assert!(!raters.remove(user));
                raters.insert(user, *plain.entry(user).or_insert(step as f32 / 128.0));
            } else {
                assert!(raters.remove(user));
            }
            let mut found = BTreeMap::new();
            raters.among(&everyone, |user, rater| _ = found.insert(UserIx(user.to), rater.stars()));
            assert_eq!(found, plain);
            mapped.push(!raters.bitmap.is_empty());
        }
        assert!(!mapped[5] && mapped[100]);
    }

    #[test]
    fn a_far_user_does_not_stretch_the_bitmap() {
        let mut raters = Raters::new([0, 40].map(|user| Rater::new(UserIx(user), 5.0)).into());
        assert!(raters.remove(UserIx(40)) && raters.bitmap.len() == 1);
        raters.insert(UserIx(1_000_000), 5.0);
        assert!(raters.bitmap.is_empty());
    }
}
