//! Keeps passwords and keys out of errors whose words come from a library.

/// Drops the excerpt that a TOML error shows, and hides the user and password of any URL.
pub fn redacted(message: &str) -> String {
    let is_excerpt = |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let hide = |line: &str| match (line.split_once("password="), line.split_once("://")) {
        // Either place in the URL may hold the password, and the password may hold an @.
        (Some((before, _)), Some((scheme, _))) if scheme.len() < before.len() => format!("{scheme}://***"),
        (Some((before, _)), _) => format!("{before}password=***"),
        (None, Some((scheme, rest))) => match rest.rsplit_once('@') {
            Some((login, place)) if login != "USER:PASSWORD" => format!("{scheme}://***@{place}"),
            _ => line.into(),
        },
        (None, None) => line.into(),
    };
    message.lines().filter(|line| !is_excerpt(line)).map(hide).collect::<Vec<_>>().join("\n")
}
