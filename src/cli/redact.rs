//! Keeps passwords and keys out of errors whose words come from a library.

/// Drops the excerpt that a TOML error shows, and hides the user and password of any URL.
pub fn redacted(message: &str) -> String {
    let is_excerpt = |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let hide =
        |line: &str| match line.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
            Some((scheme, (login, place))) if login != "USER:PASSWORD" => format!("{scheme}://***@{place}"),
            _ => line.split_once("password=").map_or(line.into(), |(before, _)| format!("{before}password=***")),
        };
    message.lines().filter(|line| !is_excerpt(line)).map(hide).collect::<Vec<_>>().join("\n")
}
