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
    paths.retain(|path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '_', '~']));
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

/// The folder's files of this content. Other programs' names count only in a folder without rows under ours.
pub(super) fn find(folder: &Path, content: Content) -> anyhow::Result<Vec<PathBuf>> {
    let paths = files_in(folder)?;
    let is_named = |path: &PathBuf, stems: &[&str]| {
        let (stem, extension) = name_of(path);
        stems.contains(&&*stem) && EXTENSIONS.contains(&&*extension)
    };
    let ours: &[&str] = if content == Content::Items { &["items", "movies"] } else { &[content.name()] };
    let mut found = Vec::from_iter(paths.iter().filter(|path| is_named(path, ours)).cloned());
    if let [one, other, ..] = &found[..] {
        bail!("both {} and {} may hold the {2}: choose with --{2}", one.display(), other.display(), content.name());
    }
    if !paths.iter().any(|path| is_named(path, &["ratings", "interactions"])) {
        for path in paths {
            found.extend((foreign_content(&path)? == Some(content)).then_some(path));
        }
    }
    Ok(found)
}

/// By the names that shops, Gorse and RecBole give their files. A date or a part's number may follow a name.
fn foreign_content(path: &Path) -> anyhow::Result<Option<Content>> {
    let (stem, extension) = name_of(path);
    let stem = stem.trim_end_matches(|sign: char| !sign.is_alphabetic()).trim_suffix("_export");
    Ok(match (stem, &*extension) {
        (_, "inter") if Source::open(path, None)?.first_line_has("\trating:")? => Some(Content::Ratings),
        (_, "inter") => Some(Content::Interactions),
        (_, "item") => Some(Content::Items),
        (_, "user") => Some(Content::Users),
        (_, "net") => Some(Content::Trust),
        (_, extension) if !EXTENSIONS.contains(&extension) => None,
        ("orders" | "events" | "feedback", _) => Some(Content::Interactions),
        ("products", _) => Some(Content::Items),
        _ => None,
    })
}
