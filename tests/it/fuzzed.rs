//! The inputs that fuzzing has turned up, which must no longer panic.

#[path = "../fuzz/targets.rs"]
mod targets;

#[test]
fn every_input_that_once_failed_is_now_read_or_refused() {
    let found = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/found");
    let paths: Vec<_> = found.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        println!("{}", path.display());
        let (target, _) = path.file_name().unwrap().to_str().unwrap().split_once('-').unwrap();
        targets::run(target, &std::fs::read(&path).unwrap());
    }
}

#[test]
fn the_seeds_get_past_each_parser() {
    for target in ["file", "filter", "model"] {
        assert!(targets::seeds(target).iter().all(|seed| targets::run(target, seed)), "{target}");
    }
}
