//! `tastemaker import`: stores files' rows, all or none.

use std::mem::take;

use anyhow::{Context, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish};
use tokio::sync::mpsc;

use super::{Settings, files::Files, open_whole_store, reading::Reading};
use crate::{
    domain::{Edit, Invalid, Scale, Time, quoted},
    store::{self, Carried, Dumped, ImportOptions, Mark, Replace, Store, Tally},
};

/// Rows handed from the reading thread to the store at a time.
const BATCH: usize = 50_000;
/// The same for users and items, whose attributes take far more room.
const DESCRIPTIONS: usize = 1000;

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    files: Files,
    /// Shows how the files are read, and with --replace what would change, but stores nothing
    #[arg(long)]
    dry_run: bool,
    /// Also deletes the rows that the files lack, unless they were written after the dump
    #[arg(long, conflicts_with = "skip_bad_rows")]
    replace: bool,
    /// When the dump began, or `now` [default: an export's own time]
    #[arg(long, value_name = "TIME", requires = "replace", value_parser = moment)]
    dumped_at: Option<Time>,
    /// The largest share of a table that --replace may delete
    #[arg(long, value_name = "PERCENT", requires = "replace", default_value = "10", value_parser = share)]
    max_delete: f64,
}

fn moment(text: &str) -> Result<Time, Invalid> {
    if text == "now" { Ok(Time::now()) } else { text.parse() }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_suffix('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or("write a percentage from 0 to 100")
}

impl Import {
    pub async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let mut reading = Reading::open(&self.files, settings)?;
        if self.dry_run {
            reading.bad_rows.path = None;
        } else if reading.manifest.is_none() && reading.tables.iter().all(|(_, table)| table.rows() == 0) {
            bail!("there are no rows to import");
        }
        let replace = self.replace.then(|| self.replacement(&reading)).transpose()?;
        let store = open_whole_store(settings).await?;
        let stored = self.store(&store, reading, replace).await;
        store.close().await;
        stored
    }

    async fn store(&self, store: &Store, mut reading: Reading, replace: Option<Replace>) -> anyhow::Result<()> {
        let mut described = Vec::new();
        for (input, table) in &mut reading.tables {
            if let Some(entity) = input.content.entity() {
                table.adopt_types(&store.attribute_types(entity, &table.untyped_attributes()).await?);
            }
            say(format_args!("{}: {} rows of {}", input.name(), table.rows(), input.content.name()));
            // A folder's files are mostly read alike.
            if std::mem::replace(&mut described, table.describe()) != described {
                described.iter().for_each(|line| say(format_args!("  {line}")));
            }
        }
        if reading.needs_products() {
            reading.products = store.products().await?;
        }
        if let Some(replace) = &replace {
            say(format_args!("keeping what requests wrote after {}", replace.dumped.time));
        }
        let stored = store.scale().await?;
        let scale = reading.scale(stored)?;
        if let Some(scale) = scale {
            say(format_args!("scale: {scale}"));
        }
        let stored_kinds = store.kinds().await?;
        let kinds = reading.kinds(stored_kinds.clone());
        let mut options = ImportOptions {
            scale: scale.filter(|_| scale != stored),
            replace,
            dry_run: self.dry_run,
            ..ImportOptions::default()
        };
        options.kinds = kinds.changed_from(&stored_kinds).collect();
        for (name, kind) in &options.kinds {
            let news = if stored_kinds.get(name).is_some() { "changed" } else { "new" };
            say(format_args!(
                "{news} kind of interaction {}: {kind}. The setting interactions.{name} changes it",
                quoted(name)
            ));
        }
        if let Some(export) = &mut reading.manifest {
            options.erasures = take(&mut export.erasures);
            options.removals = take(&mut export.removals);
            options.carried = Carried {
                merges: take(&mut export.merges),
                definitions: take(&mut export.definitions),
                attribute_names: take(&mut export.attribute_names),
                ledger: serde_json::from_value::<Option<_>>(export.outcomes.take())
                    .context("the export's outcomes are damaged")?
                    .unwrap_or_default(),
            };
            options.exported_at = Some(export.exported_at.into());
        }
        // A dry run that deletes nothing has no need to keep writers waiting.
        let mut import = if self.dry_run && !self.replace {
            None
        } else {
            Some(store.import().await.context("nothing was stored")?)
        };

        let rows = reading.tables.iter().map(|(_, table)| table.rows()).sum();
        let progress = ProgressBar::new(rows).with_finish(ProgressFinish::AndClear);
        let (sender, mut batches) = mpsc::channel(2);
        let reader = tokio::task::spawn_blocking(move || {
            let send = |batch| sender.blocking_send(batch).map_err(|_| Invalid::new("stopped", "the import stopped"));
            let (mut batch, mut current) = (Vec::new(), 0);
            reading.read(scale.unwrap_or(Scale::STARS), &kinds, |file, edit| {
                let ends_file = std::mem::replace(&mut current, file) != file;
                if ends_file || batch.len() >= if matches!(edit, Edit::Describe { .. }) { DESCRIPTIONS } else { BATCH }
                {
                    send((take(&mut batch), ends_file))?;
                }
                batch.push(edit);
                Ok(())
            })?;
            send((batch, true))?;
            reading.finish()
        });
        while let Some((batch, ends_file)) = batches.recv().await {
            if let Some(import) = &mut import {
                import.add(&batch).await.context("nothing was stored")?;
                if ends_file {
                    import.next_file();
                }
            }
            progress.inc(batch.len() as u64);
        }
        drop(progress);
        reader.await?.context("nothing was stored")?.iter().for_each(say);

        if let Some(import) = import {
            let imported = import.commit(&options).await.map_err(|error| match error {
                store::Error::OutcomeUnknown | store::Error::Unfinished(_) => error.into(),
                store::Error::Invalid(Invalid { code: "too_many_deletions", message }) => {
                    anyhow::anyhow!("nothing was stored: {message}. If the dump is whole, raise --max-delete")
                }
                _ => anyhow::Error::from(error).context("nothing was stored"),
            })?;
            imported.tallies().into_iter().filter_map(summary).for_each(say);
        }
        if self.dry_run {
            say("dry run: nothing was stored");
        }
        Ok(())
    }

    /// Refuses files that may be cut off, and works out when they were dumped.
    fn replacement(&self, reading: &Reading) -> anyhow::Result<Replace> {
        for (input, table) in reading.tables.iter().filter(|(input, _)| input.promised.is_none()) {
            if let Some(doubt) = table.doubt() {
                bail!("nothing was stored: {} may be cut off, since {doubt}", input.name());
            }
        }
        let dumped = match (self.dumped_at, &reading.manifest) {
            (Some(time), _) => Dumped { time, mark: None },
            (None, Some(export)) => Dumped {
                time: export.exported_at.into(),
                mark: Some(Mark { position: export.position, token: export.token }),
            },
            // A file's own time is that of its last copy, and a guess that is too late deletes newer rows.
            (None, None) => bail!(
                "nothing was stored: say when the dump began with --dumped-at TIME, so that later writes are kept, \
                 or keep none with --dumped-at now"
            ),
        };
        let tables = reading.tables.iter().map(|(input, _)| input.content.name()).collect();
        Ok(Replace { tables, dumped, most_deleted: self.max_delete })
    }
}

fn summary((name, tally): (&str, Tally)) -> Option<String> {
    let counts = [
        (tally.written, "written"),
        (
            tally.given - tally.written - tally.erased,
            if name == "interactions" {
                "summed into another line or unchanged"
            } else {
                "repeated, older or unchanged"
            },
        ),
        (tally.erased, "left out because of a later deletion"),
        (tally.named, "created by the rows that name them"),
        (tally.deleted, "deleted"),
        (tally.kept, "kept as written after the dump"),
    ];
    let parts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    (!parts.is_empty()).then(|| format!("{name}: {}", parts.join("; ")))
}

/// A reader that has gone, such as `head`, is no reason to stop an import.
pub(super) fn say(line: impl std::fmt::Display) {
    _ = super::print(&line.to_string());
}
