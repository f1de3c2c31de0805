//! Why an item is in a list. The links propose items of the history, and each is named only if the item's score falls
//! when it is taken out.

use foldhash::HashMap;

use super::{
    OwnItem, Reasons,
    affinity::TOGETHER,
    order::{Scored, Subject},
    signals::Signals,
};
use crate::{
    dataset::{ItemIx, Link},
    math::Top,
    models::ranker::transitions::strength,
    predict::LIKED,
};

const MOST_REASONS: usize = 3;
const PROPOSALS: usize = 5;
/// A smaller share of a score is no reason.
const LEAST_CONTRIBUTION: f32 = 0.01;
/// Trying a proposal reads the history and the catalogue once more. Together they may read about this much.
const MOST_WORK: usize = 100_000;
const ITEMS_PER_ROW: usize = 200;
/// A smaller count would give a trusted person's rating away.
const FEWEST_TRUSTED: usize = 3;

/// Only the items of the `head` have scores that can be worked out again.
pub(super) fn of(signals: &Signals, head: &[Scored], page: &[Scored]) -> Vec<Reasons> {
    let Subject { state, lists, person, .. } = signals.subject;
    let scored: Vec<Scored> =
        page.iter().filter(|listed| head.iter().any(|scored| scored.item == listed.item)).copied().collect();
    let mut own_items = verified(signals, &scored, &proposals(signals, &scored)).into_iter();
    let reasons = |&Scored { item, .. }: &Scored| {
        let values = lists.content.values_of(lists.slot(item));
        let shared = signals.affinity.profile.iter().filter(|value| value.weight > 0.0 && values.contains(&value.to));
        let label = |value: &Link| {
            let value = lists.content.index.value(value.to);
            (value.name.to_string(), lists.ranker.item_vocabulary.label(value))
        };
        let mut likes = 0;
        state.item(item).raters.among(person.rows.trusted(), |_, stars| likes += usize::from(stars > LIKED));
        Reasons {
            // The head leads the page.
            items: own_items.next().unwrap_or_default(),
            attributes: shared.take(MOST_REASONS).map(label).collect(),
            trusted_likes: (likes >= FEWEST_TRUSTED).then_some(likes),
        }
    };
    page.iter().map(reasons).collect()
}

/// For each listed item, the person's items that link to it most, strongest first.
fn proposals(signals: &Signals, listed: &[Scored]) -> Vec<Vec<ItemIx>> {
    let Subject { state, lists, person, .. } = signals.subject;
    let places: HashMap<u32, usize> =
        listed.iter().enumerate().map(|(place, scored)| (lists.slot(scored.item), place)).collect();
    let mut tops: Vec<_> = listed.iter().map(|_| Top::new(PROPOSALS, state.by_id()).positive()).collect();
    for own in lists.weighted_items(&person.rows).into_iter().filter(|own| own.weight > 0.0 && !listed.is_empty()) {
        let nearness = signals
            .latest
            .iter()
            .find(|recent| recent.past.slot == own.to)
            .map_or(0.0, |recent| 0.7_f32.powi(recent.steps_back as i32));
        // The latest items also act through the sequence model and their attributes, with no link.
        let mut sums = vec![0.01 * nearness; listed.len()];
        let soon = lists.ranker.transitions.of(own.to).map(|(to, ways)| Link::new(to, nearness * strength(&ways)));
        let together = lists.ranker.together.of(own.to).map(|link| Link::new(link.to, TOGETHER * link.weight));
        for link in lists.ranker.linear.of(own.to).chain(together).chain(soon).chain([Link::new(own.to, 1e3)]) {
            places.get(&link.to).inspect(|&&place| sums[place] += own.weight * link.weight);
        }
        tops.iter_mut().zip(sums).for_each(|(top, sum)| top.offer(sum, lists.item(own.to)));
    }
    tops.into_iter().map(|top| top.finish().into_iter().map(|(_, item)| item).collect()).collect()
}

/// Tries every item's first proposal before any second one, as far as the work allows.
fn verified(signals: &Signals, listed: &[Scored], proposals: &[Vec<ItemIx>]) -> Vec<Vec<OwnItem>> {
    let Subject { state, ratings, lists, person, now, .. } = signals.subject;
    let mut to_try = Vec::new();
    for own in (0..PROPOSALS).flat_map(|rank| proposals.iter().filter_map(move |proposed| proposed.get(rank))) {
        to_try.extend((!to_try.contains(own)).then_some(*own));
    }
    to_try.truncate((MOST_WORK / (person.rows.size() + state.counts().items / ITEMS_PER_ROW + 100)).max(MOST_REASONS));
    let slots: Vec<u32> = listed.iter().map(|scored| lists.slot(scored.item)).collect();
    let mut reasons = vec![Vec::new(); listed.len()];
    for own in to_try {
        let lacking = person.without(own);
        let predictor = ratings.predictor(state, &lacking, None, now);
        let signals = Signals::new(Subject { person: &lacking, predictor: &predictor, ..signals.subject }, None);
        let scores = signals.scores(&slots);
        let rating = person
            .rows
            .ratings
            .iter()
            .find(|entry| entry.other == own.0)
            .map(|entry| state.scale.to_rating(entry.stars));
        for place in (0..listed.len()).filter(|&place| proposals[place].contains(&own)) {
            let contribution = 1.0 - scores[place] / listed[place].score;
            reasons[place].extend((contribution >= LEAST_CONTRIBUTION).then_some(OwnItem {
                item: own,
                rating,
                contribution,
            }));
        }
    }
    for reasons in &mut reasons {
        reasons.sort_by(|a, b| b.contribution.total_cmp(&a.contribution));
        reasons.truncate(MOST_REASONS);
    }
    reasons
}
