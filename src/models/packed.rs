//! Links in the form that takes least room, and that lists read fastest.
//!
//! A weight takes one byte. Most links lead to the most used items, which come first, so a row starts with a weight for
//! each of those, which vector instructions can add. The rest follow with their items.

use crate::{
    dataset::{Link, Links, Rows},
    math::{LANES, add_bytes, prefetch, prefetch_at, to_bytes, vectorized},
};

/// A listed link costs as much to add as this many weights of the dense part.
const LISTED_COST: usize = 8;
/// A listed link has three bytes for how far its item is past the one before. Links of no weight bridge a wider gap.
const WIDEST_GAP: u32 = (1 << 24) - 1;

type Word = [u8; 4];

/// A row is empty, or its unit, the length of its dense part in words, that part, and the listed links.
#[derive(Debug, Clone, Default)]
pub struct Packed(pub(super) Rows<Word>);

#[derive(Default)]
struct Row<'a> {
    unit: f32,
    dense: &'a [u8],
    listed: &'a [Word],
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn of(words: &'a [Word]) -> Option<Self> {
        let [unit, length, rest @ ..] = words else { return words.is_empty().then(Self::default) };
        let (dense, listed) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(Self { unit: f32::from_le_bytes(*unit), dense: dense.as_flattened(), listed })
    }
}

fn listed(links: &[(u32, u8)]) -> Vec<Word> {
    let (mut words, mut last) = (Vec::new(), 0);
    for &(item, byte) in links {
        let gap = item - std::mem::replace(&mut last, item);
        let bridges = std::iter::repeat_n(WIDEST_GAP << 8, (gap / WIDEST_GAP) as usize);
        words.extend(bridges.chain([(gap % WIDEST_GAP) << 8 | u32::from(byte)]).map(u32::to_le_bytes));
    }
    words
}

/// With weights in units.
#[inline(always)]
fn unlisted(words: &[Word]) -> impl Iterator<Item = Link> + Clone {
    words.iter().scan(0_u32, |item, &word| {
        *item = item.saturating_add(u32::from_le_bytes(word) >> 8);
        Some(Link::new(*item, signed(word[0])))
    })
}

#[inline(always)]
fn signed(byte: u8) -> f32 {
    byte.cast_signed().into()
}

impl Packed {
    /// Each row of `links` is in order of item.
    pub fn new(links: &Links) -> Self {
        let pack = |(): &mut (), item: usize| {
            let (unit, bytes) = to_bytes(links[item].iter().map(|link| link.weight));
            let rounded = links[item].iter().zip(bytes).map(|(link, byte)| (link.to, byte.cast_unsigned()));
            let row: Vec<(u32, u8)> = rounded.filter(|link| link.1 != 0).collect();
            let ends = (1..).zip(&row).map(|(count, link)| (count, (link.0 as usize + 1).next_multiple_of(LANES)));
            let saving = |&(count, length): &(usize, usize)| (LISTED_COST * count).saturating_sub(length);
            let (count, length) =
                ends.filter(|end| end.1 <= links.len() && saving(end) > 0).max_by_key(saving).unwrap_or_default();
            let mut dense = vec![0; length];
            row[..count].iter().for_each(|&(other, byte)| dense[other as usize] = byte);
            let head = [unit.to_le_bytes(), (length as u32 / 4).to_le_bytes()].into_iter().filter(|_| !row.is_empty());
            head.chain(dense.as_chunks().0.iter().copied()).chain(listed(&row[count..])).collect()
        };
        Self(Rows::build(links.len(), || (), pack))
    }

    /// No link leads to this item or a later one.
    pub fn reach(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn row(&self, item: u32) -> Row<'_> {
        Row::of(&self.0[item as usize]).unwrap_or_default()
    }

    /// Starts loading an item's links into the cache.
    #[inline(always)]
    pub fn prefetch(&self, item: u32) {
        prefetch(&self.0[item as usize]);
    }

    /// The items that `item` is linked to, with the weights.
    pub fn of(&self, item: u32) -> impl Iterator<Item = Link> + Clone {
        let Row { unit, dense, listed } = self.row(item);
        let all = (0..).zip(dense).map(|(other, &byte)| Link::new(other, signed(byte))).chain(unlisted(listed));
        all.filter(|link| link.weight != 0.0).map(move |link| Link::new(link.to, unit * link.weight))
    }

    /// Adds the links of each weighted item to `scores`, which must hold the dense parts. The others go to `beyond`.
    pub fn add_to(&self, scores: &mut [f32], items: &[Link], mut beyond: impl FnMut(Link)) {
        items.iter().for_each(|item| prefetch_at(self.0.ends(), item.to as usize));
        vectorized(
            #[inline(always)]
            || {
                for (place, &Link { to: item, weight }) in items.iter().enumerate() {
                    // Waiting for each row to come from memory would take longer than adding it.
                    if let Some(ahead) = items.get(place + 2) {
                        self.prefetch(ahead.to);
                    }
                    let Row { unit, dense, listed } = self.row(item);
                    let scale = weight * unit;
                    add_bytes(scores, scale, bytemuck::cast_slice(dense));
                    for link in unlisted(listed) {
                        match scores.get_mut(link.to as usize) {
                            Some(score) => *score += scale * link.weight,
                            None => beyond(Link::new(link.to, scale * link.weight)),
                        }
                    }
                }
            },
        );
    }

    /// Whether every link stays within its reach and `most_items`, with a finite weight.
    pub(super) fn is_sound(&self, most_items: usize) -> bool {
        let items = self.reach();
        let sound = |row: Row| {
            (127.0 * row.unit).is_finite()
                && row.dense.len() <= items
                && unlisted(row.listed).all(|link| (link.to as usize) < items)
        };
        items <= most_items && self.0.iter().all(|words| Row::of(words).is_some_and(sound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn links_reach_items_whose_index_needs_more_than_three_bytes() {
        let far = [5, 1 << 24, (1 << 24) + 1, 100_000_000].map(|item| Link::new(item, 127.0));
        assert!(Packed::new(&[far].into_iter().collect()).of(0).eq(far));
    }

    #[test]
    fn packed_links_agree_with_plain_ones_to_half_a_step() {
        let (mut random, items) = (Seed::new(1).random(), 500);
        let mut row = |item: u32| -> Vec<_> {
            let mut link = |other: u32| {
                (random.below(other as usize + 1) < item as usize / 10)
                    .then(|| Link::new(other, 2.0 * random.fraction() - 1.0))
            };
            (0..items).filter_map(&mut link).collect()
        };
        let links: Links = (0..items).map(&mut row).collect();
        let packed = Packed::new(&links);
        assert!(packed.is_sound(items as usize) && !packed.is_sound(400));
        assert!(!packed.row(300).dense.is_empty() && !packed.row(300).listed.is_empty());
        for item in 0..=items {
            let (mut plain, mut added) = (vec![0.0; items as usize], vec![0.0; items as usize]);
            links[item as usize].iter().for_each(|link| plain[link.to as usize] = link.weight);
            packed.add_to(&mut added, &[Link::new(item, 1.0)], |link| panic!("{link:?} is out of reach"));
            assert!(plain.iter().zip(&added).all(|(plain, added)| (plain - added).abs() < 0.004));
            assert!(
                packed
                    .of(item)
                    .eq((0..).zip(added).map(|(to, weight)| Link { to, weight }).filter(|link| link.weight != 0.0))
            );
        }
    }
}
