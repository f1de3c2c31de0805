//! What has lately been shown, so that ignored items can give way and new ones can get a trial. Its memory is bounded.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;

use super::{
    Eligible,
    order::{Order, Scored, Subject, first_among},
};
use crate::{
    dataset::{ItemIx, Seconds, seconds},
    domain::{Id, Time},
    math::Seed,
    state::{State, User},
};

/// An item fades for a user once they have passed it over this often, and by this factor each time.
const PATIENCE: u8 = 3;
const FADING: f32 = 0.6;
const MOST_FADINGS: i32 = 10;
/// This long after its first showing, an item starts afresh.
const MEMORY: Seconds = 7 * 86_400;
const SIGHTS_PER_USER: usize = 100;
/// Of all users. Once there are this many, those who have not come since the last time are forgotten.
const SIGHTS_PER_GENERATION: usize = 1_000_000;
/// What a user takes beside their sights.
const USER_COST: usize = 3;

/// An item is on trial until it has been shown this often. Each user who has it counts as several showings.
const TRIAL: u32 = 100;
const SHOWINGS_PER_USER: u32 = 5;
/// Up to this many eligible items all take part in a draw. Of more, the draw is among a sample, found in so many tries.
const WHOLE_DRAW: usize = 4096;
const SAMPLED: usize = 128;
const MOST_TRIES: usize = 50_000;

#[derive(Debug, Default)]
pub struct Exposure(RwLock<Seen>);

#[derive(Debug, Default)]
struct Seen {
    /// By user: the latest generation, and the one before.
    sights: [HashMap<Id, Vec<Sight>>; 2],
    sights_added: usize,
    /// By item, up to the end of its trial.
    showings: HashMap<Id, u32>,
}

/// One item, as one user has seen it.
#[derive(Debug)]
struct Sight {
    item: Id,
    since: Seconds,
    times: u8,
    /// Those since the user last saw a first page. They do not count for later pages, which would otherwise shift.
    while_paging: u8,
}

impl Exposure {
    fn read(&self) -> RwLockReadGuard<'_, Seen> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Seen> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets every user, and takes on these counts of showings.
    pub fn reset(&self, showings: impl IntoIterator<Item = (Id, u32)>) {
        let fresh = Seen { showings: showings.into_iter().collect(), ..Seen::default() };
        drop(std::mem::replace(&mut *self.write(), fresh));
    }

    pub fn is_on_trial(&self, item: &Id) -> bool {
        self.read().showings.get(item).is_none_or(|&count| count < TRIAL)
    }

    pub fn count_showings(&self, items: &[Id]) {
        let showings = &mut self.write().showings;
        for item in items {
            let count = showings.entry(item.clone()).or_default();
            *count = TRIAL.min(*count + 1);
        }
    }

    pub fn show(&self, user: &Id, items: &[Id], time: Time, is_first_page: bool) {
        let (seen, now) = (&mut *self.write(), seconds(Some(time)));
        if seen.sights_added > SIGHTS_PER_GENERATION {
            (seen.sights, seen.sights_added) = ([HashMap::default(), std::mem::take(&mut seen.sights[0])], 0);
        }
        let [latest, earlier] = &mut seen.sights;
        let counted = latest.get(user).map_or(0, |sights| USER_COST + sights.capacity());
        let sights = latest.entry(user.clone()).or_insert_with(|| earlier.remove(user).unwrap_or_default());
        sights.retain(|sight| now.saturating_sub(sight.since) < MEMORY);
        sights.iter_mut().filter(|_| is_first_page).for_each(|sight| sight.while_paging = 0);
        for item in items.iter().take(SIGHTS_PER_USER).rev() {
            let known = sights.iter().rposition(|sight| sight.item == *item).map(|place| sights.remove(place));
            let sight = known.unwrap_or_else(|| Sight { item: item.clone(), since: now, times: 0, while_paging: 0 });
            if sights.len() == SIGHTS_PER_USER {
                sights.remove(0);
            }
            let times = sight.times.saturating_add(1);
            sights.push(Sight { times, while_paging: sight.while_paging + (times - sight.times), ..sight });
        }
        seen.sights_added += USER_COST + sights.capacity() - counted;
    }

    /// The items that the user keeps passing over, in order, each with what is left of its score.
    pub(super) fn fadings(&self, state: &State, user: &Id, is_first_page: bool, now: Time) -> Vec<(ItemIx, f32)> {
        let (seen, rows) = (self.read(), state.person(Some(user)).rows);
        let mut times: HashMap<&Id, (u8, Seconds)> = HashMap::default();
        for id in state.ids_of(user).take_while(|_| !seen.sights[0].is_empty()) {
            let oldest = seconds(Some(now)).saturating_sub(MEMORY).max(seconds(state.erased_at(id)));
            let sights = seen.sights.iter().filter_map(|generation| generation.get(id)).flatten();
            for sight in sights.filter(|sight| sight.since > oldest) {
                let (count, _) = times.entry(&sight.item).or_insert((0, sight.since));
                *count = count.saturating_add(sight.times - if is_first_page { 0 } else { sight.while_paging });
            }
        }
        let fading = |(item, (times, since)): (&Id, (u8, Seconds))| {
            let fadings = i32::from(times.checked_sub(PATIENCE)?) + 1;
            let item = state.find_item(item).filter(|&item| !has_met(&rows, item, since))?;
            Some((item, FADING.powi(fadings.min(MOST_FADINGS))))
        };
        let mut fadings: Vec<_> = times.into_iter().filter_map(fading).collect();
        fadings.sort_unstable_by_key(|(item, _)| *item);
        fadings
    }

    /// The items on trial, drawn by `seed`. The less one has been shown, the likelier it is to come early.
    pub(super) fn trials<'a>(&self, subject: Subject<'a>, eligible: &Eligible, seed: Seed) -> Order<'a> {
        let (state, seen) = (subject.state, self.read());
        let chance = |item: ItemIx| {
            let (stored, id) = (state.item(item), state.item_id(item));
            let users = SHOWINGS_PER_USER * stored.users().min(TRIAL as usize) as u32;
            let shown = || users + seen.showings.get(id).copied().unwrap_or(0);
            let shown = (users < TRIAL).then(shown).filter(|&shown| shown < TRIAL);
            let draw =
                |shown| -(seed.named(id.as_str()).fraction() as f32).clamp(1e-9, 0.999_999).ln() * (shown + 1) as f32;
            shown.map(|shown| Scored::new(item, draw(shown).recip()))
        };
        let chances: Vec<Scored> = match eligible.most() <= WHOLE_DRAW {
            true => eligible.iter().filter_map(chance).collect(),
            false => sample(subject, eligible, seed).into_iter().filter_map(chance).collect(),
        };
        Box::new(move |eligible, count| first_among(subject, &chances, eligible, count))
    }
}

/// The eligible items that have come since the training, and some of those that had few users then.
fn sample(Subject { lists, .. }: Subject, eligible: &Eligible, seed: Seed) -> Vec<ItemIx> {
    let (slots, audiences) = (lists.slots.in_state(), lists.popularity.now(&lists.ranker));
    let (trained, newer) = slots.split_at(lists.ranker.items.len());
    // Slots go from the most used item to the least.
    let is_known = |slot: &usize| audiences.at_training(*slot as u32) >= (TRIAL / SHOWINGS_PER_USER) as f32;
    let first = (0..trained.len()).step_by(1 + trained.len() / SAMPLED).take_while(is_known).last().unwrap_or(0);
    let (rare, mut random) = (&trained[first..], seed.random());
    let tries = (0..MOST_TRIES.min(8 * rare.len())).map(|_| rare[random.below(rare.len())]);
    let is_eligible = |item: &u32| eligible.has(ItemIx(*item));
    let mut items = Vec::from_iter(
        tries.filter(is_eligible).take(SAMPLED).chain(newer.iter().copied().filter(is_eligible)).map(ItemIx),
    );
    items.sort_unstable();
    items.dedup();
    items
}

fn has_met(user: &User, item: ItemIx, since: Seconds) -> bool {
    user.events
        .iter()
        .rev()
        .take_while(|event| event.time >= since)
        .any(|event| event.item == item && event.kind.is_welcome())
}
