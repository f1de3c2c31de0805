//! Made-up files, with the shapes that tend to take quadratic time.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use serde_json::{Value, json};
use tastemaker::{domain::Entity, math::Seed, sample::Sample};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    /// One user has rated every item
    HeavyUser,
    /// Every user has rated one item
    HitItem,
    /// Every user trusts one user
    Celebrity,
    /// Each item has 200 attributes
    ManyAttributes,
    /// Each item has a tag of its own
    UniqueTags,
}

pub fn write(folder: &Path, users: usize, items: usize, shape: Option<Shape>) -> anyhow::Result<()> {
    let (sample, mut random) = (Sample::new(users, items, 1), Seed::new(1).random());
    let create = |name: &str| File::create(folder.join(name)).map(BufWriter::new);
    let [mut ratings, mut trust, mut item_rows, mut user_rows] =
        [create("ratings.csv")?, create("trust.csv")?, create("items.jsonl")?, create("users.jsonl")?];
    writeln!(ratings, "user,item,rating,timestamp")?;
    for row in sample.ratings() {
        writeln!(ratings, "{},{},{},{}", row.user, row.item, row.value, row.time.unwrap_or_default().0)?;
    }
    writeln!(trust, "truster,trustee")?;
    for edge in sample.edges() {
        writeln!(trust, "{},{}", edge.truster, edge.trustee)?;
    }
    for (entity, id, attributes) in sample.attributes() {
        let mut attributes = attributes.to_map();
        let (stars, second) = (1 + random.below(5), 1_704_067_200 + random.below(30_000_000));
        match (entity, shape) {
            (Entity::Item, Some(Shape::HeavyUser)) => writeln!(ratings, "heavy,{id},{stars},{second}")?,
            (Entity::User, Some(Shape::HitItem)) => writeln!(ratings, "{id},hit,{stars},{second}")?,
            (Entity::User, Some(Shape::Celebrity)) if id.as_str() != "1" => writeln!(trust, "{id},1")?,
            (Entity::Item, Some(Shape::ManyAttributes)) => {
                attributes
                    .extend((0..200).map(|name| (format!("a{name}"), format!("v{}", random.below(2 + name)).into())));
            }
            (Entity::Item, Some(Shape::UniqueTags)) => _ = attributes.insert("tag".into(), format!("tag-{id}").into()),
            _ => {}
        }
        let rows = if entity == Entity::Item { &mut item_rows } else { &mut user_rows };
        writeln!(rows, "{}", json!({entity.name(): id, "attributes": Value::Object(attributes)}))?;
    }
    Ok([ratings, trust, item_rows, user_rows].iter_mut().try_for_each(Write::flush)?)
}
