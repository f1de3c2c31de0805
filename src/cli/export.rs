//! `tastemaker export`: writes the whole store to a folder that `import` reads back.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Context;
use clap::Args;

use super::{Settings, import::say, open_store};
use crate::{
    formats::{ExportFolder, Manifest},
    store::Exported,
};

#[derive(Args)]
pub struct Export {
    /// The folder to write. An earlier export in it is replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Writes only recommendations.csv, with every user's top N items, as for a mailing
    #[arg(long, value_name = "N")]
    recommendations: Option<NonZeroUsize>,
}

impl Export {
    pub async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let store = open_store(settings).await?;
        if let Some(n) = self.recommendations {
            return super::mailing::write(&store, settings, &self.folder, n.get()).await;
        }
        let unwritable = || format!("cannot export to {}", self.folder.display());
        let mut folder = ExportFolder::create(&self.folder).with_context(unwritable)?;
        let Exported { moment, kinds, removals } =
            store.export(|change| folder.add(change).with_context(unwritable)).await?;
        store.close().await;
        let manifest = &mut folder.manifest;
        (manifest.position, manifest.token) = (moment.mark.position, moment.mark.token);
        (manifest.exported_at, manifest.scale) = (moment.time.timestamp(), moment.scale);
        (manifest.kinds, manifest.removals) = (kinds, removals);
        for (content, rows) in folder.finish().with_context(unwritable)?.rows {
            say(format_args!("{}: {rows} rows", self.folder.join(Manifest::file_of(content)).display()));
        }
        Ok(())
    }
}
