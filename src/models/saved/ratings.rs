//! The saved form of the rating models.

use std::io::Read;

use ndarray::{Array3, Array5};

use super::{
    Unreadable, VERSION,
    sections::{self, Section, Writer},
};
use crate::{
    math::MAX_WIDTH,
    models::{
        Blend, Factors, Known, ModelName, Placement, RatingModel, Tensor, Vectors,
        factorization::{Precisions, Similarity, sampler::Learned},
        tensor::{Blocks, Choice, Context, Shape},
    },
};

const SIDES: [&str; 2] = ["users", "items"];

pub fn write(bytes: &mut Vec<u8>, model: &RatingModel) {
    for (side, known) in SIDES.into_iter().zip([&model.users, &model.items]) {
        sections::write(bytes, side, VERSION, |section| {
            section.ids(&known.ids).described(&known.described).array("counts", &known.counts);
        });
    }
    sections::write(bytes, "blend", VERSION, |section| {
        let Blend { weights, corrections, spread } = &model.blend;
        section.one("weights", *weights).array("corrections", corrections).one("spread", *spread);
    });
    sections::write(bytes, "ratings", VERSION, |section| {
        section.scale(model.scale).one("position", model.position).one("newest", model.newest);
        section.array("residual_sums", &model.residual_sums).array("checksums", &model.checksums);
        section.texts("members", model.members.iter().map(|member| member.name.as_str()));
    });
    for member in &model.members {
        sections::write(bytes, member.name.as_str(), VERSION, |section| write_member(section, member));
    }
}

pub fn read(source: &mut dyn Read) -> Result<RatingModel, Unreadable> {
    let known = |section: &mut Section| {
        Some(Known { ids: section.ids()?.into(), described: section.described()?, counts: section.array("counts")? })
    };
    let (users, items) =
        (sections::read(source, SIDES[0], VERSION, known)?, sections::read(source, SIDES[1], VERSION, known)?);
    let blend = sections::read(source, "blend", VERSION, |section| {
        let (weights, corrections) = (section.one("weights")?, section.array("corrections")?.try_into().ok()?);
        Some(Blend { weights, corrections, spread: section.one("spread")? })
    })?;
    let (mut model, names) = sections::read(source, "ratings", VERSION, |section| {
        let model = RatingModel {
            scale: section.scale()?,
            position: section.one("position")?,
            newest: section.one("newest")?,
            residual_sums: section.array("residual_sums")?,
            checksums: section.array("checksums")?,
            members: Vec::new(),
            users,
            items,
            blend,
        };
        Some((model, section.texts("members", str::parse::<ModelName>)?))
    })?;
    for name in names {
        let name = name.map_err(|_| Unreadable::Newer)?;
        model.members.push(sections::read(source, name.as_str(), VERSION, |section| read_member(section, name))?);
    }
    Ok(model)
}

impl Writer<'_> {
    fn vectors(&mut self, name: &str, Vectors { width, head, tail, units }: &Vectors) -> &mut Self {
        self.one(&format!("{name}.width"), *width as u32).array(name, head);
        self.array(&format!("{name}.tail"), tail).array(&format!("{name}.units"), units)
    }
}

impl Section<'_> {
    fn vectors(&mut self, name: &str) -> Option<Vectors> {
        Some(Vectors {
            width: self.one::<u32>(&format!("{name}.width"))? as usize,
            head: self.array(name)?,
            tail: self.array(&format!("{name}.tail"))?,
            units: self.array(&format!("{name}.units"))?,
        })
    }
}

fn write_member(section: &mut Writer, member: &Factors) {
    let learned = &member.learned;
    section.one("rank", learned.rank as u32).one("noise_precision", learned.noise_precision);
    let sides = [(&member.users, &member.user_placement), (&member.items, &member.item_placement)];
    for (index, (side, (vectors, placement))) in SIDES.into_iter().zip(sides).enumerate() {
        let similarity = match learned.similarities[index] {
            None => Vec::new(),
            Some(Similarity::Cosine) => vec![1.0],
            Some(Similarity::Logistic { theta, c }) => vec![theta, c],
        };
        let key = |part: &str| format!("{side}.{part}");
        section
            .rows(&key("group_priors"), &learned.priors[index].groups.iter().cloned().collect())
            .array(&key("prior"), &learned.priors[index].vectors)
            .array(&key("offset_precisions"), &learned.offset_precisions[index])
            .array::<f32>(&key("similarity"), &similarity)
            .array(&key("centre"), &placement.centre)
            .matrix(&key("effects"), &placement.effects)
            .vectors(side, vectors);
    }
    section.one("mean", member.mean).array("precision", &member.precision).vectors("anchors", &member.anchors);
    section.rows("item_offsets", &member.item_offsets);
    if let Some(tensor) = &member.tensor {
        write_tensor(section, tensor);
    }
}

fn read_member(section: &mut Section, name: ModelName) -> Option<Factors> {
    let mut learned = Learned {
        rank: section.one::<u32>("rank")? as usize,
        noise_precision: section.one("noise_precision")?,
        ..Learned::default()
    };
    let mut read_side = |index: usize| {
        let key = |part: &str| format!("{}.{part}", SIDES[index]);
        let groups = section.rows(&key("group_priors"))?.iter().map(<[f32]>::to_vec).collect();
        learned.priors[index] = Precisions { vectors: section.array(&key("prior"))?, groups };
        learned.offset_precisions[index] = section.array(&key("offset_precisions"))?;
        learned.similarities[index] = match section.array(&key("similarity"))?[..] {
            [] => None,
            [theta, c] => Some(Similarity::Logistic { theta, c }),
            _ => Some(Similarity::Cosine),
        };
        let placement = Placement { centre: section.array(&key("centre"))?, effects: section.matrix(&key("effects"))? };
        Some((section.vectors(SIDES[index])?, placement))
    };
    let ((users, user_placement), (items, item_placement)) = (read_side(0)?, read_side(1)?);
    Some(Factors {
        name,
        mean: section.one("mean")?,
        precision: section.array("precision")?,
        anchors: section.vectors("anchors")?,
        item_offsets: section.rows("item_offsets")?,
        tensor: if name == ModelName::McaBtd { Some(read_tensor(section)?) } else { None },
        users,
        items,
        user_placement,
        item_placement,
        learned,
    })
}

fn write_tensor(section: &mut Writer, Tensor { context, choice, blocks, offsets, .. }: &Tensor) {
    let Shape { blocks: count, rank, time_rank, trust_rank } = blocks.shape;
    section
        .one("shape", [count, rank, time_rank, trust_rank, context.levels].map(|size| size as u32))
        .array("time_edges", &context.edges)
        .array("user_means", &context.user_means)
        .array("item_sums", &context.item_sums)
        .array("cores", &Vec::from_iter(blocks.cores.iter().copied()))
        .array("times", &Vec::from_iter(blocks.times.iter().copied()))
        .array("trusts", &Vec::from_iter(blocks.trusts.iter().copied()))
        .one("fill_and_penalty", [choice.fill, choice.penalty])
        .array("offsets", offsets);
}

fn read_tensor(section: &mut Section) -> Option<Tensor> {
    let [count, rank, time_rank, trust_rank, levels] = section.one::<[u32; 5]>("shape")?.map(|size| size as usize);
    let context = Context {
        edges: section.array("time_edges")?,
        levels,
        similar: Default::default(),
        user_means: section.array("user_means")?,
        item_sums: section.array("item_sums")?,
    };
    let shape = Shape { blocks: count, rank, time_rank, trust_rank };
    let numbers = [section.array("cores")?, section.array("times")?, section.array("trusts")?];
    let [fill, penalty] = section.one("fill_and_penalty")?;
    let blocks = blocks(shape, &context, numbers)?;
    Some(Tensor::new(context, Choice { fill, penalty }, blocks, section.array("offsets")?))
}

/// `None` unless the numbers fit the shape and the context.
pub(super) fn blocks(shape: Shape, context: &Context, [cores, times, trusts]: [Vec<f64>; 3]) -> Option<Blocks> {
    let Shape { blocks, rank, time_rank, trust_rank } = shape;
    let fits = (1..MAX_WIDTH).contains(&blocks.checked_mul(rank)?) && time_rank.min(trust_rank) > 0;
    fits.then_some(Blocks {
        shape,
        cores: Array5::from_shape_vec((blocks, rank, rank, time_rank, trust_rank), cores).ok()?,
        times: Array3::from_shape_vec((blocks, context.time_bins(), time_rank), times).ok()?,
        trusts: Array3::from_shape_vec((blocks, context.levels, trust_rank), trusts).ok()?,
    })
}
