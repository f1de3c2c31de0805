//! What the fuzzer feeds. Any input may be refused, but none may panic, hang or take memory without bound.

use std::sync::LazyLock;

use tastemaker::{
    cli::Settings,
    dataset::Tables,
    domain::{Change, Id, Rating, Scale, Time},
    engine::{Engine, Filter, Likeness, Query},
    formats::{Catalogue, Content, Format, Hints, Rules, Source, Table, read_upload},
    models::{Model, Progress},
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
        _ => vec![WORLD.engine.model.encode()],
    }
}

/// Whether the input was accepted.
pub fn run(target: &str, bytes: &[u8]) -> bool {
    match target {
        "file" => file(bytes),
        "filter" => filter(bytes).is_some(),
        "model" => Model::decode(bytes).map(serve).is_ok(),
        other => panic!("{other} is not file, filter or model"),
    }
}

fn file(bytes: &[u8]) -> bool {
    let (Settings { limits, .. }, file) = (&WORLD.settings, tempfile::NamedTempFile::new().unwrap());
    let rules = Rules { limits, kinds: &WORLD.tables.kinds, scale: Scale::STARS, now: Time(1 << 41) };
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
        catalogue.into_edits(limits).try_for_each(|edit| edit.map(drop))
    };
    let contents = [Content::Ratings, Content::Interactions, Content::Trust, Content::Items, Content::Tags];
    contents.map(read).iter().any(Result::is_ok)
}

/// The lines are a `with`, a `without` and a `max_per`.
fn filter(bytes: &[u8]) -> Option<()> {
    let (mut lines, engine) = (str::from_utf8(bytes).ok()?.lines(), &WORLD.engine);
    let (with, without, cap) = (lines.next()?.parse().ok()?, lines.next()?.parse().ok()?, lines.next()?.parse().ok()?);
    let filter = Filter { with: vec![with], without: vec![without], caps: vec![cap], ..Filter::default() };
    let list = engine
        .recommend(&engine.predictor(&engine.person(None), None, Time(0)), &Query { n: 5, filter, ..Query::default() });
    assert!(list.len() <= 5);
    Some(())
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
    let item = engine.find_item(&known).unwrap();
    for user in ["1", "2", "new", "bare"].map(Id::trusted) {
        let person = engine.person(Some(&user));
        let predictor = engine.predictor(&person, None, Time(1 << 41));
        for member in 0..engine.model.members.len() {
            let query = Query { n: 3, include_seen: true, member: Some(member), ..Query::default() };
            let list = engine.recommend(&predictor, &query);
            engine.explain(&person, list.iter().map(|listed| listed.item));
            engine.similar_items(item, Likeness::Blend, &person, &query);
        }
        engine.prediction(&predictor.inputs(Some(item)), None);
        engine.similar_users(engine.find_user(&user).unwrap(), 2);
    }
}
