//! Why an item is in a list. The links propose items of the history, and each is named only if the item's score falls
//! when it is taken out.

use foldhash::HashMap;

use super::{
    Eligible, OwnItem, Reasons,
    affinity::TOGETHER,
    basket::{Companions, MOST_READ},
    order::{Scored, Subject},
    relevance::Relevance,
    signals::Signals,
    similar::Neighbours,
};
use crate::{
    dataset::{ItemIx, Link, UserIx},
    math::Top,
    models::ranker::transitions::strength,
    predict::LIKED,
};

const MOST_REASONS: usize = 3;
const PROPOSALS: usize = 5;
/// A smaller share of a score is no reason.
const LEAST_CONTRIBUTION: f32 = 0.01;
/// Trying a proposal reads the history and the head once more. Together they may read about this much.
const MOST_WORK: usize = 100_000;
const ITEMS_PER_ROW: usize = 200;
/// A smaller count would give a trusted person's rating away.
const FEWEST_TRUSTED: usize = 3;

/// Only the items of the head have scores that can be worked out again.
pub(super) fn personal(relevance: &Relevance, page: &[Scored]) -> Vec<Reasons> {
    let (signals, subject @ Subject { state, lists, person, .. }) = (relevance.signals, relevance.signals.subject);
    let in_head = |listed: &Scored| relevance.head.iter().find(|scored| scored.item == listed.item).copied();
    let scored: Vec<Scored> = page.iter().filter_map(in_head).collect();
    let own_items = verified(relevance, &scored, &proposals(signals, &scored));
    let trusted = person.rows.trusted().iter().map(|edge| UserIx(edge.to));
    let sharing: Vec<UserIx> = trusted.filter(|&user| state.user(user).attributes.shares_likes()).collect();
    let reasons = |&Scored { item, .. }: &Scored| {
        let liked = signals.affinity.leanings.profile.iter().filter(|value| value.weight > 0.0).map(|value| value.to);
        let (mut likes, mut private_likes) = (0, 0);
        state.item(item).raters.among(person.rows.trusted(), |edge, rater| {
            likes += usize::from(rater.stars() > LIKED);
            private_likes += usize::from(rater.stars() > LIKED && !sharing.contains(&UserIx(edge.to)));
        });
        // Less the named friends, the count must not give one of the others away.
        let likes = if private_likes < FEWEST_TRUSTED { likes - private_likes } else { likes };
        let friends = sharing.iter().filter(|&&user| lists.lately_liked(state, user).contains(&lists.slot(item)));
        Reasons {
            items: scored
                .iter()
                .position(|scored| scored.item == item)
                .map(|place| own_items[place].clone())
                .unwrap_or_default(),
            attributes: shared(subject, item, liked),
            trusted_likes: (likes >= FEWEST_TRUSTED).then_some(likes),
            friends: friends.take(MOST_REASONS).copied().collect(),
            ..Reasons::default()
        }
    };
    page.iter().map(reasons).collect()
}

/// Each of the basket's items is named if the score falls without it.
pub(super) fn with_basket(subject: Subject, basket: &[ItemIx], eligible: &Eligible, page: &[Scored]) -> Vec<Reasons> {
    let scores = |basket: &[ItemIx]| {
        let all = if basket.is_empty() { Vec::new() } else { Companions::of(subject, basket, eligible).scores };
        let all: HashMap<ItemIx, f32> = all.into_iter().map(|scored| (scored.item, scored.score)).collect();
        Vec::from_iter(page.iter().map(|listed| all.get(&listed.item).copied().unwrap_or(0.0)))
    };
    let basket = &basket[basket.len().saturating_sub(MOST_READ)..];
    let (whole, mut reasons) = (scores(basket), vec![Reasons::default(); page.len()]);
    for &own in basket {
        let lacking = scores(&Vec::from_iter(basket.iter().copied().filter(|&other| other != own)));
        for (place, reasons) in reasons.iter_mut().enumerate() {
            name(
                &mut reasons.items,
                OwnItem { item: own, rating: None, contribution: 1.0 - lacking[place] / whole[place] },
            );
        }
    }
    reasons
}

pub(super) fn as_neighbours(subject: Subject, neighbours: &Neighbours, item: ItemIx, page: &[Scored]) -> Vec<Reasons> {
    let values = subject.lists.content.values_of(subject.lists.slot(item));
    let reasons = |listed: &Scored| {
        let mut reasons =
            Reasons { attributes: shared(subject, listed.item, values.iter().copied()), ..Reasons::default() };
        name(&mut reasons.items, OwnItem { item, rating: None, contribution: neighbours.contribution(listed.item) });
        reasons
    };
    page.iter().map(reasons).collect()
}

/// Keeps the strongest few, strongest first.
fn name(reasons: &mut Vec<OwnItem>, own: OwnItem) {
    if own.contribution >= LEAST_CONTRIBUTION {
        reasons.insert(reasons.partition_point(|other| other.contribution >= own.contribution), own);
        reasons.truncate(MOST_REASONS);
    }
}

/// The names and labels of those `values` that the item has.
fn shared(Subject { lists, .. }: Subject, item: ItemIx, values: impl Iterator<Item = u32>) -> Vec<(String, String)> {
    let own = lists.content.values_of(lists.slot(item));
    let shared = values.filter(|value| own.contains(value)).map(|value| lists.content.index.value(value));
    shared.take(MOST_REASONS).map(|value| (value.name.to_string(), lists.ranker.item_vocabulary.label(value))).collect()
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
fn verified(relevance: &Relevance, listed: &[Scored], proposals: &[Vec<ItemIx>]) -> Vec<Vec<OwnItem>> {
    let subject @ Subject { state, ratings, person, now, .. } = relevance.signals.subject;
    let mut to_try = Vec::new();
    for own in (0..PROPOSALS).flat_map(|rank| proposals.iter().filter_map(move |proposed| proposed.get(rank))) {
        to_try.extend((!to_try.contains(own)).then_some(*own));
    }
    to_try.truncate(
        (MOST_WORK / (person.rows.size() + subject.lists.head(state) / ITEMS_PER_ROW + 100)).max(MOST_REASONS),
    );
    let mut reasons = vec![Vec::new(); listed.len()];
    for own in to_try {
        let lacking = person.without(own);
        let predictor = ratings.predictor(state, &lacking, None, now);
        let signals = Signals::new(Subject { person: &lacking, predictor: &predictor, ..subject }, None);
        let scores = relevance.rescored(&signals, listed);
        let rating = person
            .rows
            .ratings
            .iter()
            .find(|entry| entry.other == own.0)
            .map(|entry| state.scale.to_rating(entry.stars));
        for place in (0..listed.len()).filter(|&place| proposals[place].contains(&own)) {
            let contribution = 1.0 - scores[place] / listed[place].score;
            name(&mut reasons[place], OwnItem { item: own, rating, contribution });
        }
    }
    reasons
}
