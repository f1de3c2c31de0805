//! Reads the first format, which is these structs as postcard writes them. Their fields must stay as they are.

use std::{collections::BTreeMap, io::Read, sync::Arc};

use serde::Deserialize;
use smol_str::SmolStr;

use super::{Unreadable, ratings::blocks};
use crate::{
    dataset::{self, AttributeValue, Described, Link, Links, Vocabulary},
    domain::{Id, Scale},
    math::Matrix,
    models::{self, ModelName, RatingModel, factorization, tensor},
};

#[derive(Deserialize)]
struct Model {
    position: i64,
    newest: u32,
    users: Known,
    items: Known,
    members: Vec<(ModelName, Factors)>,
    blend: ([f32; 3], [f32; 32], [f32; 4]),
    _ranker: Ranker,
    residual_sums: Vec<i64>,
    checksums: Vec<u32>,
}

/// Today's ranker can make no use of it.
#[derive(Deserialize)]
struct Ranker {
    _links: Rows<[u8; 4]>,
    _segments: Rows<(u32, f32)>,
    _mix: [f32; 10],
    _penalty: f32,
    _steps: Vec<u32>,
}

#[derive(Deserialize)]
struct Known {
    ids: Vec<Id>,
    shared: Vec<(SmolStr, Scalar)>,
    edges: BTreeMap<SmolStr, Vec<f64>>,
    values: Rows<u32>,
    counts: Vec<u32>,
}

#[derive(Deserialize)]
enum Scalar {
    Text(SmolStr),
    Flag(bool),
    Number(SmolStr),
    Bucket(u32),
}

/// Its centre and its effects.
type Placement = (Vec<f32>, Array<[usize; 2], f32>);

#[derive(Deserialize)]
struct Factors {
    mean: f32,
    users: Array<[usize; 2], f32>,
    items: Array<[usize; 2], f32>,
    placements: [Placement; 2],
    rank: usize,
    noise_precision: f32,
    priors: [(Vec<f32>, Vec<Vec<f32>>); 2],
    offset_precisions: [Vec<f32>; 2],
    similarities: [Option<Similarity>; 2],
    tensor: Option<Tensor>,
    precision: Vec<f32>,
    anchors: Array<[usize; 2], f32>,
    item_offsets: Rows<(u32, f32)>,
}

#[derive(Deserialize)]
enum Similarity {
    Logistic { theta: f32, c: f32 },
    Cosine,
}

#[derive(Deserialize)]
struct Tensor {
    edges: Vec<u32>,
    levels: usize,
    similar: Rows<(u32, f32)>,
    user_means: Vec<f32>,
    item_sums: Vec<(f32, f32)>,
    fill: f32,
    penalty: f32,
    shape: [usize; 4],
    cores: Array<[usize; 5], f64>,
    times: Array<[usize; 3], f64>,
    trusts: Array<[usize; 3], f64>,
    _slices: Vec<Array<[usize; 2], f32>>,
    offsets: Vec<f32>,
}

#[derive(Deserialize)]
struct Array<Shape, T> {
    _version: u8,
    shape: Shape,
    numbers: Vec<T>,
}

#[derive(Deserialize)]
struct Rows<T> {
    ends: Vec<u32>,
    entries: Vec<T>,
}

pub fn read(mut source: impl Read, scale: Scale) -> Result<RatingModel, Unreadable> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    postcard::from_bytes::<Model>(&bytes).ok().and_then(|model| model.current(scale)).ok_or(Unreadable::Damaged)
}

impl Model {
    fn current(self, scale: Scale) -> Option<RatingModel> {
        let (weights, corrections, spread) = self.blend;
        Some(RatingModel {
            scale,
            position: self.position,
            newest: self.newest,
            users: self.users.current()?,
            items: self.items.current()?,
            members: self.members.into_iter().map(|(name, factors)| factors.current(name)).collect::<Option<_>>()?,
            blend: models::Blend { weights, corrections, spread },
            residual_sums: self.residual_sums,
            checksums: self.checksums,
        })
    }
}

impl Known {
    fn current(self) -> Option<models::Known> {
        let value = |(name, value)| AttributeValue {
            name,
            value: match value {
                Scalar::Text(text) => dataset::Scalar::Text(text),
                Scalar::Flag(flag) => dataset::Scalar::Flag(flag),
                Scalar::Number(number) => dataset::Scalar::Number(number),
                Scalar::Bucket(bucket) => dataset::Scalar::Bucket(bucket),
            },
        };
        let vocabulary = Vocabulary { shared: self.shared.into_iter().map(value).collect(), edges: self.edges };
        let described = Described { vocabulary, values: self.values.current()? }.checked()?;
        Some(models::Known { ids: Arc::new(self.ids.into_iter().collect()), described, counts: self.counts })
    }
}

impl Factors {
    fn current(self, name: ModelName) -> Option<models::Factors> {
        let [user_placement, item_placement] =
            self.placements.map(|(centre, effects)| Some(models::Placement { centre, effects: effects.current()? }));
        let similarity = |similarity| match similarity {
            Similarity::Logistic { theta, c } => factorization::Similarity::Logistic { theta, c },
            Similarity::Cosine => factorization::Similarity::Cosine,
        };
        Some(models::Factors {
            name,
            mean: self.mean,
            users: models::Vectors::new(self.users.current()?),
            items: models::Vectors::new(self.items.current()?),
            user_placement: user_placement?,
            item_placement: item_placement?,
            learned: factorization::sampler::Learned {
                rank: self.rank,
                noise_precision: self.noise_precision,
                priors: self.priors.map(|(vectors, groups)| factorization::Precisions { vectors, groups }),
                offset_precisions: self.offset_precisions,
                similarities: self.similarities.map(|chosen| chosen.map(similarity)),
            },
            tensor: self.tensor.map_or(Some(None), |tensor| tensor.current().map(Some))?,
            precision: self.precision,
            anchors: models::Vectors::new(self.anchors.current()?),
            item_offsets: self
                .item_offsets
                .links()?
                .map(|offset| models::factors::ItemOffset::new(offset.to, offset.weight)),
        })
    }
}

impl Tensor {
    fn current(self) -> Option<models::Tensor> {
        let context = tensor::Context {
            edges: self.edges,
            levels: self.levels,
            similar: self.similar.links()?,
            user_means: self.user_means,
            item_sums: self.item_sums.into_iter().map(|(sum, count)| tensor::Deviations { sum, count }).collect(),
        };
        let [count, rank, time_rank, trust_rank] = self.shape;
        let shape = tensor::Shape { blocks: count, rank, time_rank, trust_rank };
        let blocks = blocks(shape, &context, [self.cores.numbers, self.times.numbers, self.trusts.numbers])?;
        Some(models::Tensor::new(
            context,
            tensor::Choice { fill: self.fill, penalty: self.penalty },
            blocks,
            self.offsets,
        ))
    }
}

impl Array<[usize; 2], f32> {
    fn current(self) -> Option<Matrix> {
        Matrix::from_shape_vec(self.shape, self.numbers).ok()
    }
}

impl<T> Rows<T> {
    fn current(self) -> Option<dataset::Rows<T>> {
        dataset::Rows::from_parts(self.ends, self.entries)
    }
}

impl Rows<(u32, f32)> {
    fn links(self) -> Option<Links> {
        let mut links =
            Links::from_parts(self.ends, self.entries.into_iter().map(|(to, weight)| Link { to, weight }).collect())?;
        links.rows_mut().into_iter().for_each(|row| row.sort_unstable_by_key(|link| link.to));
        Some(links)
    }
}
