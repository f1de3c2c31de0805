//! Rules that change an order once it has been scored.

use foldhash::HashMap;

use super::{
    Cap,
    order::{Order, Scored},
};
use crate::state::State;

/// The first `wanted` items. It goes down the order, and rules out a value's other items once the value has had its share.
pub(super) fn within_caps(
    state: &State,
    caps: &[Cap],
    mut eligible: Vec<bool>,
    wanted: usize,
    order: &Order,
) -> Vec<Scored> {
    if caps.is_empty() {
        return order(&eligible, wanted);
    }
    let (index, mut list, mut used) = (state.attribute_index(), Vec::new(), HashMap::<u32, usize>::default());
    while list.len() < wanted {
        let next = order(&eligible, 4 * wanted);
        if next.is_empty() {
            break;
        }
        for scored in next {
            if list.len() == wanted || !std::mem::take(&mut eligible[scored.item.get()]) {
                continue;
            }
            list.push(scored);
            for &value in &state.item(scored.item).values {
                let on_it = caps.iter().filter(|cap| cap.name == index.value(value).name);
                let Some(most) = on_it.map(|cap| cap.most).min() else { continue };
                if *used.entry(value).and_modify(|used| *used += 1).or_insert(1) == most {
                    index.postings(value).iter().for_each(|item| eligible[item.get()] = false);
                }
            }
        }
    }
    list
}
