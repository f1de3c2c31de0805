//! Which of a person's own items a list may hold.

use super::{Eligible, Repeats, Request, eligible::set_of, order::Subject};
use crate::{
    dataset::ItemIx,
    domain::{Hides, Invalid},
    state::Event,
};

pub(super) fn apply(
    Subject { state, lists, person, .. }: Subject,
    request: &Request,
    eligible: &mut Eligible,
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
            eligible.remove(rated.chain(rows.events.iter().filter(hides).map(|event| event.item)));
        }
        Repeats::Only if state.counts().interactions == 0 && rows.events.is_empty() => {
            return Err(Invalid::new("no_interactions", "repeats=only needs interactions, and the store has none"));
        }
        Repeats::Only => {
            // A view is no purchase, unless the store knows nothing weightier.
            let is_had = |Event { kind, .. }: &&Event| {
                kind.is_welcome() && (kind.hides != Hides::Never || kind.weight >= ranker.heaviest_weight)
            };
            eligible.keep(&set_of(state, rows.events.iter().filter(is_had).map(|event| event.item)));
            let turned_down =
                lists.verdicts(rows).into_iter().filter(|past| past.weight < 0.0 && !request.include_seen);
            eligible.remove(turned_down.map(|past| lists.item(past.slot)));
        }
    }
    Ok(())
}
