//! `tastemaker export`: writes the whole store to a folder that `import` reads back.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::{Settings, import::say, mailing::Mailing, open_whole_store};
use crate::{
    formats::{ExportFolder, Manifest},
    store::Exported,
};

#[derive(Args)]
pub struct Export {
    /// The folder to write. An earlier export in it is replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    mailing: Mailing,
}

impl Export {
    pub async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let store = open_whole_store(settings).await?;
        if let Some(n) = self.mailing.recommendations {
            return self.mailing.write(&store, settings, &self.folder, n.get()).await;
        }
        let unwritable = || format!("cannot export to {}", self.folder.display());
        let mut folder = ExportFolder::create(&self.folder).with_context(unwritable)?;
        let Exported { moment, kinds, removals, attribute_names, ledger } =
            store.export(|change| folder.add(change).with_context(unwritable)).await?;
        store.close().await;
        let manifest = &mut folder.manifest;
        (manifest.position, manifest.token) = (moment.mark.position, moment.mark.token);
        (manifest.exported_at, manifest.scale) = (moment.time.timestamp(), moment.scale);
        (manifest.kinds, manifest.removals) = (kinds, removals);
        (manifest.attribute_names, manifest.outcomes) = (attribute_names, serde_json::to_value(ledger)?);
        for (content, rows) in folder.finish().with_context(unwritable)?.rows {
            say(format_args!("{}: {rows} rows", self.folder.join(Manifest::file_of(content)).display()));
        }
        Ok(())
    }
}
