// Two threads that hash, sort and allocate.
use std::collections::{BTreeMap, HashMap};

fn count_words(seed: u64) -> usize {
    let mut counts: HashMap<String, u64> = HashMap::new();
    for number in 0..4_000_000u64 {
        *counts.entry(format!("w{}", number.wrapping_mul(seed) % 100_000)).or_default() += 1;
    }
    counts.into_iter().collect::<BTreeMap<_, _>>().len()
}

fn main() {
    let other = std::thread::spawn(|| count_words(7919));
    println!("{}", count_words(104_729) + other.join().unwrap());
}
