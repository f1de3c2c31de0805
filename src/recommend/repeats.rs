//! Which of a person's own items a list may hold.

use super::{Repeats, Request, order::Subject};
use crate::{
    dataset::ItemIx,
    domain::{Hides, Invalid},
    state::Event,
};

pub(super) fn apply(
    Subject { state, lists, person, .. }: Subject,
    request: &Request,
    eligible: &mut [bool],
) -> Result<(), Invalid> {
    let (ranker, rows) = (&lists.ranker, &person.rows);
    match request.repeats {
        Repeats::Auto if request.include_seen => {}
        Repeats::Auto | Repeats::Never => {
            let hides = |event: &&Event| match event.kind.hides {
                _ if request.repeats == Repeats::Never => true,
                Hides::Auto => !ranker.repeats,
                hides => hides == Hides::Always,
            };
            let rated = rows.ratings.iter().map(|entry| ItemIx(entry.other));
            rated
                .chain(rows.events.iter().filter(hides).map(|event| event.item))
                .for_each(|item| eligible[item.get()] = false);
        }
        Repeats::Only if state.counts().interactions == 0 && rows.events.is_empty() => {
            return Err(Invalid::new("no_interactions", "repeats=only needs interactions, and the store has none"));
        }
        Repeats::Only => {
            // A view is no purchase, unless the store knows nothing weightier.
            let is_had = |Event { kind, .. }: &&Event| {
                kind.is_welcome() && (kind.hides != Hides::Never || kind.weight >= ranker.heaviest_weight)
            };
            let mut had = vec![false; eligible.len()];
            rows.events.iter().filter(is_had).for_each(|event| had[event.item.get()] = true);
            for past in lists.verdicts(rows).iter().filter(|past| past.weight < 0.0 && !request.include_seen) {
                had[lists.item(past.slot).get()] = false;
            }
            eligible.iter_mut().zip(had).for_each(|(eligible, had)| *eligible &= had);
        }
    }
    Ok(())
}
