//! Finds the files to read in a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::formats::{Content, Source};

const EXTENSIONS: [&str; 8] = ["csv", "tsv", "txt", "dat", "json", "jsonl", "ndjson", "parquet"];

/// A file's name in lower case, and its extension. `.gz` does not count as one.
fn name_of(path: &Path) -> (String, String) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (stem, extension) = name.trim_suffix(".gz").rsplit_once('.').unwrap_or((&name, ""));
    (stem.into(), extension.into())
}

/// In the order of their names. Warehouses start the names of their own markers with a dot or an underscore.
fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| !name_of(path).0.starts_with(['.', '_', '~']));
    paths.sort();
    Ok(paths)
}

/// The file itself, or all of a folder's, such as one for each day.
pub(super) fn parts(path: PathBuf) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let mut parts = files_in(&path)?;
    if let Some(inner) = parts.iter().find(|part| part.is_dir()) {
        bail!("{} holds the folder {}: name each folder of files with a flag", path.display(), inner.display());
    }
    parts.retain(|part| EXTENSIONS.contains(&&*name_of(part).1) && !name_of(part).0.starts_with("readme"));
    ensure!(!parts.is_empty(), "{} holds no file that ends in .{}", path.display(), EXTENSIONS.join(", ."));
    Ok(parts)
}

/// Whether two files lie side by side, with names that differ only in their digits.
pub(super) fn are_siblings(one: &Path, other: &Path) -> bool {
    let letters = |path: &Path| path.to_string_lossy().replace(|sign: char| sign.is_ascii_digit(), "");
    letters(one) == letters(other)
}

/// The folder's file of this content, by our name for it. Other programs' names count in a folder without our events.
pub(super) fn find(folder: &Path, content: Content) -> anyhow::Result<Option<PathBuf>> {
    let paths = files_in(folder)?;
    let is_named = |path: &Path, stems: &[&str]| {
        let (stem, extension) = name_of(path);
        stems.contains(&&*stem) && EXTENSIONS.contains(&&*extension)
    };
    let is_ours = paths.iter().any(|path| is_named(path, &["ratings", "interactions"]));
    let (stems, recbole): (&[&str], _) = match content {
        Content::Ratings => (&[], "inter"),
        Content::Interactions => (&["feedback", "events", "orders", "orders_export", "orders_export_1"], "inter"),
        Content::Trust => (&[], "net"),
        Content::Items => (&["products", "products_export", "products_export_1"], "item"),
        Content::Users => (&[], "user"),
        Content::Tags => (&[], "tag"),
    };
    let mut found = Vec::new();
    for path in paths {
        let is_foreign = match name_of(&path).1 {
            _ if is_ours => false,
            extension if extension != recbole => is_named(&path, stems),
            _ if recbole == "inter" => {
                Source::open(&path, None)?.first_line_has("\trating:")? == (content == Content::Ratings)
            }
            _ => true,
        };
        if is_foreign
            || is_named(&path, &[content.name()])
            || (content == Content::Items && is_named(&path, &["movies"]))
        {
            found.push(path);
        }
    }
    if let [one, other, ..] = &found[..] {
        bail!("both {} and {} may hold the {2}: choose with --{2}", one.display(), other.display(), content.name());
    }
    Ok(found.pop())
}
