//! An inverted file over the vectors of a large catalogue's tail: a history is compared with the centre of each cluster, and
//! then only with the items of the likeliest clusters.

use std::ops::Range;

use super::{DIMENSIONS, ItemVectors, Vector};
use crate::{
    dataset::{Link, NO_INDEX},
    math::{LANES, Matrix, MatrixRows, add_scaled, approximate, dense::multiply, dot},
};

const ITEMS_PER_CLUSTER: usize = 128;
/// Of Lloyd's algorithm.
const ROUNDS: usize = 4;
const ITEMS_AT_A_TIME: usize = 256;
/// Clusters are searched until they have held this many items.
const SEARCHED: usize = 4096;

#[derive(Debug, Clone, Default)]
pub(super) struct Clusters {
    /// A centre's bias gives its items' mean chance.
    centres: ItemVectors,
    /// Each cluster's places among the `members`. It starts on a whole block.
    places: Vec<Range<usize>>,
    members: ItemVectors,
    items: Vec<u32>,
}

/// The chances of the items that were searched, and about the sum of all the others'.
#[derive(Default)]
pub(super) struct Likeliest {
    pub chances: Vec<Link>,
    pub unsearched: f32,
}

impl Clusters {
    /// Of the items from `first` on. It draws nothing at random, so every replica gets the same.
    pub fn new(all: &ItemVectors, first: usize) -> Self {
        let (items, vectors): (Vec<usize>, Vec<Vector>) =
            (first..all.count()).filter_map(|item| Some((item, all.get(item)?))).unzip();
        let mut centres = Vec::from_iter(vectors.iter().step_by(ITEMS_PER_CLUSTER).copied());
        let mut clusters = Vec::new();
        for _ in 0..ROUNDS {
            clusters = nearest(&centres, &vectors);
            clusters.retain(|members| !members.is_empty());
            let mean = |members: &Vec<usize>| {
                let mut mean = [0.0; DIMENSIONS];
                members
                    .iter()
                    .for_each(|&member| add_scaled(&mut mean, (members.len() as f32).recip(), &vectors[member]));
                mean
            };
            centres = clusters.iter().map(mean).collect();
        }
        let mut index = Self::default();
        for (centre, members) in centres.iter().zip(&clusters) {
            let start = index.items.len();
            for &member in members {
                index.members.set(index.items.len(), &vectors[member], all.biases[items[member]]);
                index.items.push(items[member] as u32);
            }
            let chance = index.members.biases[start..].iter().map(|&bias| approximate::exp(bias)).sum::<f32>()
                / members.len() as f32;
            index.centres.set(index.places.len(), centre, chance.max(f32::MIN_POSITIVE).ln());
            index.places.push(start..index.items.len());
            index.items.resize(index.items.len().next_multiple_of(LANES), NO_INDEX);
        }
        index
    }

    pub fn likeliest(&self, queries: &[Vector; 2]) -> Likeliest {
        let [of_centres, _] = self.centres.multiply(queries, 0..self.places.len());
        let mean_chance = |(product, bias): (&f32, &f32)| approximate::exp(product + bias);
        let mut clusters =
            Vec::from_iter(of_centres.iter().zip(&self.centres.biases).map(mean_chance).zip(&self.places));
        clusters.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        let mut found = Likeliest { chances: Vec::with_capacity(SEARCHED + 4 * ITEMS_PER_CLUSTER), unsearched: 0.0 };
        for (chance, places) in clusters {
            if found.chances.len() >= SEARCHED {
                found.unsearched += chance * places.len() as f32;
                continue;
            }
            let [products, _] = self.members.multiply(queries, places.clone());
            let chances = self.members.chances(&products, places.clone());
            found
                .chances
                .extend(self.items[places.clone()].iter().zip(chances).map(|(&item, chance)| Link::new(item, chance)));
        }
        found
    }
}

/// For each centre, the places of the vectors that are nearest to it.
fn nearest(centres: &[Vector], vectors: &[Vector]) -> Vec<Vec<usize>> {
    let matrix = |rows| ndarray::aview2(rows);
    let halved_squares = Vec::from_iter(centres.iter().map(|centre| dot(centre, centre) / 2.0));
    let mut clusters = vec![Vec::new(); centres.len()];
    for (chunk, vectors) in vectors.chunks(ITEMS_AT_A_TIME).enumerate() {
        let mut products = Matrix::zeros((vectors.len(), centres.len()));
        multiply(products.view_mut(), matrix(vectors), matrix(centres).t());
        for (row, products) in products.flat().chunks(centres.len()).enumerate() {
            let nearness = products.iter().zip(&halved_squares).map(|(product, square)| product - square);
            let best = nearness.enumerate().fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best });
            clusters[best.0].push(chunk * ITEMS_AT_A_TIME + row);
        }
    }
    clusters
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn a_search_of_a_third_finds_nearly_all_of_the_likeliest_items() {
        let (mut random, mut all) = (Seed::new(1).random(), ItemVectors::default());
        let tastes: Vec<Vector> = (0..50).map(|_| std::array::from_fn(|_| 0.3 * random.normal())).collect();
        for item in 0..12_000 {
            all.set(
                item,
                &tastes[random.below(tastes.len())].map(|value| value + 0.2 * random.normal()),
                0.5 * random.normal(),
            );
        }
        let (queries, everything) = ([tastes[0], tastes[1]], 0..all.count());
        let exact = all.chances(&all.multiply(&queries, everything.clone())[0], everything);
        let Likeliest { chances, unsearched } = Clusters::new(&all, 0).likeliest(&queries);
        assert!(
            chances.len() < 5000
                && chances.iter().all(|found| (found.weight / exact[found.to as usize] - 1.0).abs() < 0.01)
        );
        let total = (chances.iter().map(|found| found.weight).sum::<f32>() + unsearched) / exact.iter().sum::<f32>();
        let mut best = Vec::from_iter(0..12_000_u32);
        best.sort_by(|&one, &other| exact[other as usize].total_cmp(&exact[one as usize]));
        let found = best[..100].iter().filter(|&&item| chances.iter().any(|found| found.to == item)).count();
        assert!(found >= 98 && (total - 1.0).abs() < 0.02, "{found} {total}");
    }
}
