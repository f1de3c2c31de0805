//! What the fuzzer feeds. Any input may be refused, but none may panic, hang or take memory without bound.

use std::sync::LazyLock;

use tastemaker::{
    cli::Settings,
    dataset::Tables,
    domain::{Change, Id, Rating, Scale, Time},
    engine::Engine,
    formats::{Catalogue, Content, Format, Hints, Rules, Source, Table, read_upload},
    models::{Model, Progress, saved},
    recommend::{Filter, Likeness, Request},
    sample::Sample,
    training::Run,
};

struct World {
    settings: Settings,
    tables: Tables,
    engine: Engine,
}

/// The model is as small as one with every part can be, so that changes to it hit more than its numbers.
static WORLD: LazyLock<World> = LazyLock::new(|| {
    let small = ["effort=fast", "threads=1", "tensor.time_bins=1", "tensor.blocks=1", "tensor.rank=1"];
    let settings = Settings::with(&small.map(|setting| format!("training.{setting}"))).unwrap();
    let mut tables = Sample::new(8, 18, 1).tables();
    let trained = Run::first(&settings.training, &Progress::default()).train(&mut tables).unwrap();
    World { engine: Engine::new(trained.model, &tables), tables, settings }
});

pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    match target {
        "file" => vec![
            "user,item,rating,timestamp\na,x,4,2021-03-14\n".into(),
            "item;title;tags;price\nx;\"A; B\";a|b;1,5\n".into(),
            "user,item,tag\na,x,funny\n".into(),
            r#"[{"item": 1, "attributes": {"tags": ["a", 2, true]}}]"#.into(),
            "{\"truster\": 1, \"trustee\": \"b\", \"weight\": 0.5}\n".into(),
        ],
        "filter" => vec!["genres:Action\nyear:1990..\ngenres:2".into(), "available:true\nyear:..1e3\nyear:1".into()],
        _ => vec![saved::encode(&WORLD.engine.model())],
    }
}

/// Whether the input was accepted.
pub fn run(target: &str, bytes: &[u8]) -> bool {
    match target {
        "file" => file(bytes),
        "filter" => filter(bytes).is_some(),
        "model" => saved::decode(&resealed(bytes)[..], Scale::STARS).map(serve).is_ok(),
        other => panic!("{other} is not file, filter or model"),
    }
}

fn file(bytes: &[u8]) -> bool {
    let (Settings { limits, .. }, file) = (&WORLD.settings, tempfile::NamedTempFile::new().unwrap());
    let products = &Default::default();
    let rules = Rules { limits, kinds: &WORLD.tables.kinds, products, scale: Scale::STARS, now: Time(1 << 41) };
    std::fs::write(&file, bytes).unwrap();
    let read = |content| {
        for format in [Format::Csv, Format::Json, Format::JsonLines] {
            _ = Table::upload(bytes, format, content, limits).and_then(|table| read_upload(&table, &rules));
        }
        let (table, mut catalogue) =
            (Table::survey(Source::open(file.path(), None)?, content, Hints::default(), limits)?, Catalogue::default());
        _ = (table.describe(), table.doubt());
        table.read(&rules, |row| {
            _ = row.map(|row| catalogue.absorb(row));
            Ok(())
        })?;
        catalogue.into_edits(limits, |_| Ok(()))
    };
    let contents = [Content::Ratings, Content::Interactions, Content::Trust, Content::Items, Content::Tags];
    contents.map(read).iter().any(Result::is_ok)
}

/// The lines are a `with`, a `without` and a `max_per`.
fn filter(bytes: &[u8]) -> Option<()> {
    let (mut lines, engine) = (str::from_utf8(bytes).ok()?.lines(), &WORLD.engine);
    let (with, without, cap) = (lines.next()?.parse().ok()?, lines.next()?.parse().ok()?, lines.next()?.parse().ok()?);
    let filter = Filter { with: vec![with], without: vec![without], caps: vec![cap], ..Filter::default() };
    let list = engine.list(&Request { n: 5, filter, ..Request::default() }).ok()?;
    assert!(list.items.len() <= 5);
    Some(())
}

/// Mends the checksums of a model's sections, which would otherwise keep every change from the code behind them.
fn resealed(bytes: &[u8]) -> Vec<u8> {
    let (mut bytes, first) = (bytes.to_vec(), "tastemaker model".len() + 1);
    let is_in_sections = bytes.get(first - 1) == Some(&2);
    let reseal = |&start: &usize| {
        let past_name = |at: usize| Some(at + 1 + usize::from(*bytes.get(at)?));
        let mut end = past_name(start)? + 2;
        for _ in 0..*bytes.get(end - 1)? {
            let length = past_name(end)?;
            end = (length + 8).checked_add(u64::from_le_bytes(*bytes.get(length..)?.first_chunk()?) as usize)?;
        }
        let checksum = crc32fast::hash(bytes.get(start..end)?);
        bytes.get_mut(end..end + 4)?.copy_from_slice(&checksum.to_le_bytes());
        Some(end + 4)
    };
    std::iter::successors(is_in_sections.then_some(first), reseal).for_each(drop);
    bytes
}

/// A model that the decoder accepts must be safe to serve.
fn serve(model: Model) {
    let mut engine = Engine::new(model, &WORLD.tables);
    let [known, new] = ["1", "new"].map(Id::trusted);
    for (user, item) in [(&known, &new), (&new, &known)] {
        engine.apply(&Change::Rated(Rating {
            user: user.clone(),
            item: item.clone(),
            value: 4.0,
            time: Some(Time(1 << 41)),
        }));
    }
    engine.apply(&Change::Described {
        entity: tastemaker::domain::Entity::User,
        id: Id::trusted("bare"),
        attributes: WORLD.tables.users.attributes[0].clone(),
    });
    let Engine { state, ratings, .. } = &engine;
    for user in ["1", "2", "new", "bare"].map(Id::trusted) {
        for model in ratings.model.names() {
            let request = Request { include_seen: true, explain: true, model, ..Request::top(3, &user, Time(1 << 41)) };
            engine.list(&request).unwrap();
            engine.list(&Request { like: Some((known.clone(), Likeness::Blend)), ..request }).unwrap();
        }
        ratings.offer_similar_users(
            state,
            state.find_user(&user).unwrap(),
            0,
            &mut tastemaker::math::Top::new(2, Id::cmp),
        );
    }
}
