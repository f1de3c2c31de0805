//! What goes with the items of a basket.

use super::{
    Eligible,
    order::{Scored, Subject},
};
use crate::{
    dataset::{ItemIx, Link},
    math::{Tally, Top},
    models::ranker::baskets::{SESSION, link, rarity, weight_of},
    predict::Basis,
    state::State,
};

/// Of a larger basket, only the last so many items draw others.
pub(super) const MOST_READ: usize = 30;
/// Steps in the index of words, for all of the basket's items, and again for all that go with them.
const WORD_STEPS: usize = 20_000;
/// Of an item's attribute values, those that are compared.
const MOST_VALUES: usize = 8;
/// A new item borrows the links of this many that resemble it.
const LENDERS: usize = 5;
/// Or it is looked for in the sessions of its users, if it has at most this many.
const MOST_LIVE_USERS: usize = 200;
/// What like words add, as a share of the best link.
const LIKE_WORDS: f32 = 0.1;
/// A new item gains from resembling the basket, and from resembling this many of the items that go with it.
const PROXIES: usize = 40;
const PROXY_WEIGHT: f32 = 10.0;
/// That gain halves where this many items have its words.
const CROWD: f32 = 8.0;
const NEW_ITEM_WEIGHT: f32 = 0.5;

pub(super) struct Companions {
    /// In no order. They include items that are not eligible.
    pub scores: Vec<Scored>,
    /// Missing if nothing is known to go with the basket.
    pub basis: Option<Basis>,
}

impl Companions {
    pub fn of(subject: Subject, basket: &[ItemIx], eligible: &Eligible) -> Self {
        let (Subject { state, lists, .. }, basket) = (subject, &basket[basket.len().saturating_sub(MOST_READ)..]);
        let (mut has_links, mut likeness) = (false, Vec::new());
        let mut scores = with_two_tallies(state, |links, words| {
            for &item in basket {
                let alike = resembling(subject, item, WORD_STEPS / basket.len(), |_| true);
                let own = own_links(subject, item);
                has_links |= !own.is_empty();
                links.add(if own.is_empty() { borrowed_links(subject, &alike) } else { own });
                words.add(alike);
            }
            likeness.extend(words.drain());
            blend(subject, links, words, &likeness)
        });
        let new = likeness.iter().filter(|alike| lists.is_new(ItemIx(alike.to)));
        let direct = new.map(|alike| Link::new(alike.to, alike.weight / basket.len() as f32));
        add_new_items(subject, &mut scores, direct, eligible);
        let rows = if state.counts().interactions > 0 { Basis::Interactions } else { Basis::Ratings };
        let basis = scores.iter().any(|scored| eligible.has(scored.item));
        Self { basis: basis.then_some(if has_links { rows } else { Basis::Attributes }), scores }
    }
}

fn with_two_tallies<T>(state: &State, work: impl FnOnce(&mut Tally, &mut Tally) -> T) -> T {
    Tally::lend(state.item_slots(), |one| Tally::lend(state.item_slots(), |other| work(one, other)))
}

/// By words and embeddings. It counts for half between items that share no other value, such as a band of prices.
fn resembling(
    Subject { state, lists, .. }: Subject,
    item: ItemIx,
    steps: usize,
    keep: impl Fn(ItemIx) -> bool,
) -> Vec<Link> {
    let values = |item| lists.content.values_of(lists.slot(item));
    let (mut alike, own) = (state.resembling(item, steps, keep), values(item));
    let own = &own[..own.len().min(MOST_VALUES)];
    for Link { to: other, weight } in alike.iter_mut().filter(|_| !own.is_empty()) {
        let shared = own.iter().filter(|value| values(ItemIx(*other)).contains(value)).count();
        *weight *= 0.5 + 0.5 * shared as f32 / own.len() as f32;
    }
    alike
}

/// By item, not by slot.
fn trained_links(Subject { state, lists, .. }: Subject, item: ItemIx) -> impl Iterator<Item = Link> {
    let links = lists.ranker.baskets.of(lists.slot(item)).map(|link| Link::new(lists.item(link.to).0, link.weight));
    links.filter(|link| (link.to as usize) < state.item_slots())
}

/// From the training, or else from the sessions that have held the item since.
fn own_links(subject: Subject, item: ItemIx) -> Vec<Link> {
    let (state, trained) = (subject.state, Vec::from_iter(trained_links(subject, item)));
    let audience = |item: ItemIx| &state.item(item).audience;
    if !trained.is_empty() || audience(item).len() > MOST_LIVE_USERS {
        return trained;
    }
    let mut lines = Vec::new();
    for &user in audience(item) {
        let mut sessions = state.user(user).events.chunk_by(|a, b| b.time - a.time < SESSION).rev();
        let latest = sessions.find(|session| session.iter().any(|event| event.item == item && event.kind.is_welcome()));
        let welcome = latest.into_iter().flatten().filter(|event| event.kind.is_welcome());
        let items: foldhash::HashSet<ItemIx> = welcome.map(|event| event.item).collect();
        lines.extend(items.iter().filter(|&&other| other != item).map(|&other| (other, items.len())));
    }
    lines.sort_unstable();
    let linked = |same: &[(ItemIx, usize)]| {
        let (other, both) = (same[0].0, same.iter().map(|&(_, size)| weight_of(size) / weight_of(2)).sum());
        Link::new(other.0, link(both, audience(item).len() as f32, rarity(audience(other).len() as f32)))
    };
    lines.chunk_by(|a, b| a.0 == b.0).map(linked).collect()
}

fn borrowed_links(subject: Subject, alike: &[Link]) -> Vec<Link> {
    let mut lenders = Top::new(LENDERS, subject.state.by_id());
    let known = alike.iter().filter(|alike| !subject.lists.is_new(ItemIx(alike.to)));
    known.for_each(|alike| lenders.offer(alike.weight, ItemIx(alike.to)));
    let lend = |(likeness, lender): (f32, ItemIx)| {
        trained_links(subject, lender).map(move |link| Link::new(link.to, link.weight * likeness / LENDERS as f32))
    };
    lenders.finish().into_iter().flat_map(lend).collect()
}

/// Links count for more where the words are alike too, as in one range of products.
fn blend(Subject { lists, .. }: Subject, links: &mut Tally, words: &mut Tally, likeness: &[Link]) -> Vec<Scored> {
    let linked = Vec::from_iter(links.drain());
    let best = linked.iter().map(|link| link.weight).reduce(f32::max).unwrap_or(1.0);
    words.add(likeness.iter().copied());
    links.add(linked.iter().map(|link| Link::new(link.to, link.weight * (1.0 + words.get(link.to).sqrt()))));
    let known = words.drain().filter(|alike| !lists.is_new(ItemIx(alike.to)));
    links.add(known.map(|alike| Link::new(alike.to, LIKE_WORDS * best * alike.weight)));
    links.drain().map(|sum| Scored::new(ItemIx(sum.to), sum.weight)).collect()
}

/// No link leads to a new item, so it goes by its words and its embedding.
fn add_new_items(subject: Subject, scores: &mut Vec<Scored>, direct: impl Iterator<Item = Link>, eligible: &Eligible) {
    let Subject { state, lists, .. } = subject;
    if !lists.has_new_items() {
        return;
    }
    let mut proxies = Top::new(PROXIES, state.by_id());
    scores.iter().for_each(|scored| proxies.offer(scored.score, scored.item));
    let proxies = proxies.finish();
    let (best, total) = (proxies.first().map_or(1.0, |best| best.0), proxies.iter().map(|proxy| proxy.0).sum::<f32>());
    with_two_tallies(state, |sums, through_proxies| {
        for (score, proxy) in proxies {
            let is_wanted = |other: ItemIx| eligible.has(other) && lists.is_new(other);
            let alike = resembling(subject, proxy, WORD_STEPS / PROXIES, is_wanted);
            through_proxies.add(alike.into_iter().map(|alike| Link::new(alike.to, alike.weight * score / total)));
        }
        // An item with common words resembles many proxies by chance.
        let uncrowded =
            |sum: Link| Link::new(sum.to, PROXY_WEIGHT * sum.weight / (1.0 + state.crowd(ItemIx(sum.to)) / CROWD));
        let likeness = direct.chain(through_proxies.drain().map(uncrowded));
        sums.add(likeness.map(|alike| Link::new(alike.to, NEW_ITEM_WEIGHT * best * alike.weight)));
        sums.add(
            scores
                .extract_if(.., |scored| lists.is_new(scored.item))
                .map(|scored| Link::new(scored.item.0, scored.score)),
        );
        scores.extend(sums.drain().map(|sum| Scored::new(ItemIx(sum.to), sum.weight)));
    });
}
