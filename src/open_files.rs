//! The limit on open files, which connections and a folder of daily files can both reach.

/// Asks for room for this many, and returns how many are allowed.
#[cfg(unix)]
pub fn raise_limit(needed: usize) -> usize {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Nofile);
    let current = limit.current.map(|current| current.max(needed as u64).min(limit.maximum.unwrap_or(u64::MAX)));
    _ = setrlimit(Nofile, Rlimit { current, ..limit });
    getrlimit(Nofile).current.map_or(usize::MAX, |current| current as usize)
}

#[cfg(not(unix))]
pub fn raise_limit(needed: usize) -> usize {
    needed
}
