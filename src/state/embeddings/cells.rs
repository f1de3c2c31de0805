//! An inverted file over embeddings: each lies in the cell of its nearest pivot, and a search reads the nearest cells.
//!
//! The pivots are the embeddings with the lowest lots. So the cells follow from the items alone, and replicas agree. The
//! graphs and trained centres of the usual libraries depend on the order in which items came.

use rayon::prelude::*;

use super::{Embedding, present};
use crate::{dataset::ItemIx, math::vectorized};

pub const PIVOTS: usize = 1024;

/// In order of their pivots' lots, which settles a tie.
pub(super) struct Cells(Vec<Cell>);

struct Cell {
    pivot: Embedding,
    /// Each with its cosine to the pivot.
    members: Vec<(ItemIx, f32)>,
}

/// By item.
type All = [Option<Embedding>];

fn embedding(all: &All, item: ItemIx) -> &Embedding {
    all[item.get()].as_ref().expect("a member has one")
}

impl Cells {
    pub fn new(all: &All) -> Self {
        let mut pivots = Vec::from_iter(present(all).map(|(_, embedding)| embedding));
        pivots.sort_unstable_by_key(|pivot| pivot.lot);
        let cell = |&pivot: &&Embedding| Cell { pivot: pivot.clone(), members: Vec::new() };
        let mut cells = Self(pivots.iter().take(PIVOTS).map(cell).collect());
        cells.place(present(all).map(|(item, _)| item).collect(), all);
        cells
    }

    /// Once it is among `all`.
    pub fn add(&mut self, item: ItemIx, all: &All) {
        let new = embedding(all, item);
        if self.0.get(PIVOTS - 1).is_none_or(|last| new.lot < last.pivot.lot) {
            self.open(new, all);
        }
        if self.0.len() > PIVOTS {
            self.close(PIVOTS, all);
        }
        self.place(vec![item], all);
    }

    /// Once it has left `all`.
    pub fn remove(&mut self, item: ItemIx, old: &Embedding, all: &All) {
        let (cell, _) = self.nearest(old);
        self.0[cell].members.retain(|&(member, _)| member != item);
        let Ok(own) = self.0.binary_search_by_key(&old.lot, |cell| cell.pivot.lot) else { return };
        let last = self.0[self.0.len() - 1].pivot.lot;
        let others = present(all).map(|(_, other)| other).filter(|other| other.lot > last);
        if let Some(next) = others.min_by_key(|other| other.lot) {
            self.open(next, all);
        }
        self.close(own, all);
    }

    pub fn nearest_first(&self, to: &Embedding) -> impl Iterator<Item = impl ExactSizeIterator<Item = ItemIx>> {
        let mut cells = Vec::from_iter(self.cosines(to).into_iter().zip(&self.0));
        cells.sort_by(|one, other| other.0.total_cmp(&one.0));
        cells.into_iter().map(|(_, cell)| cell.members.iter().map(|&(item, _)| item))
    }

    fn cosines(&self, to: &Embedding) -> Vec<f32> {
        let mut cosines = vec![0.0; self.0.len()];
        vectorized(
            #[inline(always)]
            || {
                for (cosine, cell) in cosines.iter_mut().zip(&self.0) {
                    *cosine = cell.pivot.cosine(to);
                }
            },
        );
        cosines
    }

    fn nearest(&self, to: &Embedding) -> (usize, f32) {
        let cosines = self.cosines(to).into_iter().enumerate();
        cosines.fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best })
    }

    fn place(&mut self, items: Vec<ItemIx>, all: &All) {
        let nearest: Vec<_> = items.par_iter().map(|&item| self.nearest(embedding(all, item))).collect();
        items.into_iter().zip(nearest).for_each(|(item, (cell, cosine))| self.0[cell].members.push((item, cosine)));
    }

    /// A new cell takes the members that are nearer to its pivot. That reads them all, but few changes bring a pivot.
    fn open(&mut self, pivot: &Embedding, all: &All) {
        let won = |cell: &mut Cell| {
            let (wins_ties, mut won) = (pivot.lot < cell.pivot.lot, Vec::new());
            cell.members.retain(|&(item, held)| {
                let cosine = vectorized(
                    #[inline(always)]
                    || pivot.cosine(embedding(all, item)),
                );
                let is_won = cosine > held || (cosine == held && wins_ties);
                won.extend(is_won.then_some((item, cosine)));
                !is_won
            });
            won
        };
        let members = self.0.par_iter_mut().flat_map_iter(won).collect();
        self.0
            .insert(self.0.partition_point(|cell| cell.pivot.lot < pivot.lot), Cell { pivot: pivot.clone(), members });
    }

    fn close(&mut self, cell: usize, all: &All) {
        let members = self.0.remove(cell).members;
        self.place(members.into_iter().map(|(item, _)| item).collect(), all);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{
        domain::{AttributeMap, EMBEDDING, Id},
        math::Seed,
        state::embeddings::Embeddings,
    };

    #[test]
    fn a_history_of_changes_gives_the_cells_that_a_fresh_index_would() {
        let mut random = Seed::new(1).random();
        let mut changed = Embeddings { cells: Some(Cells::new(&[])), ..Embeddings::default() };
        let contents = |cells: &Cells| {
            let members = |cell: &Cell| BTreeSet::from_iter(cell.members.iter().map(|&(item, _)| item));
            Vec::from_iter(cells.0.iter().map(|cell| (cell.pivot.lot, members(cell))))
        };
        for step in 0..6500 {
            // So few directions make many ties. At the end, all are removed.
            let (item, spread) = if step < 5000 { (random.below(1500), 4) } else { (step - 5000, 1) };
            let numbers = Vec::from_iter((0..4).map(|_| random.below(spread)));
            let attributes = AttributeMap::from_iter([(EMBEDDING.into(), numbers.into())]);
            changed.describe(ItemIx(item as u32), &Id::trusted(&item.to_string()), &attributes);
            if step % 500 == 499 {
                assert_eq!(
                    changed.cells.as_ref().map(contents),
                    Some(contents(&Cells::new(&changed.by_item))),
                    "{step}"
                );
            }
        }
        assert_eq!(changed.count, 0);
    }
}
