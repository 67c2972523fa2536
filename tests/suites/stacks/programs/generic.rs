// Keeps the compiler busy in all of its phases: each type makes another copy of much of the standard library.
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

fn exercise<T: Clone + Debug + Default + Hash + Ord>() -> usize {
    let mut items = vec![T::default(); std::env::args().count()];
    items.sort();
    let counts: HashMap<_, _> = items.iter().cloned().zip(0..).collect::<HashMap<T, usize>>();
    let ordered: BTreeMap<_, _> = counts.into_iter().collect();
    format!("{ordered:?} {:?}", items.into_iter().collect::<BinaryHeap<_>>().into_sorted_vec()).len()
}

macro_rules! types {
    ($($name:ident)*) => {
        $(#[derive(Clone, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
        struct $name(String, Option<Vec<(u8, i64)>>, [u32; 3]);)*
        fn main() {
            println!("{}", 0 $(+ exercise::<$name>() + exercise::<($name, Box<$name>)>())*);
        }
    };
}
types!(A);
