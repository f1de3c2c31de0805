//! The inputs that fuzzing has turned up, which must no longer panic.

#[path = "../fuzz/targets.rs"]
mod targets;

use tastemaker::{domain::Scale, math::Seed, models::saved};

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

#[test]
fn a_damaged_model_is_refused_and_with_its_checksums_mended_serves_without_a_panic() {
    let (bytes, mut random, mut served) = (targets::seeds("model").remove(0), Seed::new(1).random(), 0);
    assert!(saved::decode(&bytes[..bytes.len() - 1], Scale::STARS).is_err());
    for _ in 0..1500 {
        let mut damaged = bytes.clone();
        damaged[random.below(bytes.len())] ^= 1 + random.below(255) as u8;
        assert!(saved::decode(&damaged[..], Scale::STARS).is_err());
        served += usize::from(targets::run("model", &damaged));
    }
    assert!((500..1500).contains(&served), "{served}");
}
