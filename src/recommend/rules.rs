//! Rules that change an order once it has been scored.

use foldhash::HashMap;

use super::{
    Cap, Eligible, Placement,
    order::{Order, Scored},
};
use crate::{dataset::ItemIx, state::State};

/// Those of the `pins` that are eligible come first, with the score of the best of the rest.
pub(super) fn pinned<'a>(pins: Vec<ItemIx>, rest: Order<'a>) -> Order<'a> {
    Box::new(move |eligible, count| {
        let mut left = eligible.clone();
        let pins: Vec<_> = pins.iter().filter(|&&item| left.take(item)).take(count).collect();
        let rest = rest(&left, (count - pins.len()).max(1));
        let score = rest.first().map_or(1.0, |best| best.score);
        let pinned = pins.into_iter().map(|&item| Scored { item, score, placement: Placement::Pinned });
        pinned.chain(rest).take(count).collect()
    })
}

/// Gives a `share` of the places to `trials`, evenly. `phase` is from 0 to 1, and says which places those are.
pub(super) fn exploring<'a>(share: f64, phase: f64, trials: Order<'a>, usual: Order<'a>) -> Order<'a> {
    Box::new(move |eligible, count| {
        let (usual, trials) = (usual(eligible, count), trials(eligible, count));
        let (mut next_usual, mut next_trial) = (usual.iter(), trials.iter());
        let (mut left, mut list) = (eligible.clone(), Vec::<Scored>::new());
        let due = |places: usize| (places as f64 * share + phase) as usize;
        for place in 0..count {
            let mut take = |from: &mut std::slice::Iter<Scored>| from.find(|next| left.take(next.item)).copied();
            let trial = (due(place + 1) > due(place)).then(|| take(&mut next_trial)).flatten().map(|trial| {
                let score = list.last().or(usual.first()).map_or(1.0, |neighbour| neighbour.score);
                Scored { score, placement: Placement::Explored, ..trial }
            });
            let Some(next) = trial.or_else(|| take(&mut next_usual)) else { break };
            list.push(next);
        }
        list
    })
}

/// The first `wanted` items. It goes down the order, and rules out a value's other items once the value has had its share.
pub(super) fn within_caps(
    state: &State,
    caps: &[Cap],
    eligible: &Eligible,
    wanted: usize,
    order: &Order,
) -> Vec<Scored> {
    if caps.is_empty() {
        return order(eligible, wanted);
    }
    let mut eligible = eligible.clone();
    let (index, mut list, mut used) = (state.attribute_index(), Vec::new(), HashMap::<u32, usize>::default());
    while list.len() < wanted {
        let next = order(&eligible, 4 * wanted);
        if next.is_empty() {
            break;
        }
        for scored in next {
            if list.len() == wanted || !eligible.take(scored.item) {
                continue;
            }
            list.push(scored.after(&list));
            for &value in &state.item(scored.item).values {
                let on_it = caps.iter().filter(|cap| cap.name == index.value(value).name);
                let Some(most) = on_it.map(|cap| cap.most).min() else { continue };
                if *used.entry(value).and_modify(|used| *used += 1).or_insert(1) == most {
                    eligible.remove(index.postings(value).iter().copied());
                }
            }
        }
    }
    list
}
