use seekless_sstable::Bytes;

use crate::for_seeds;

#[test]
fn clones_and_conversions_copy_nothing() {
    let text = "long enough to lie on the heap, ".repeat(3);
    let place = text.as_ptr();
    let ours = Bytes::from(text);
    assert_eq!(ours.clone().as_ptr(), place);
    let theirs = bytes::Bytes::from(ours);
    assert_eq!(theirs.as_ptr(), place);
    let text = String::try_from(Bytes::from(theirs)).unwrap();
    assert_eq!((text.as_ptr(), text.len()), (place, 96));
    assert!(String::try_from(Bytes::from(&[0xff][..])).is_err());
    assert!(size_of::<Option<Bytes>>() <= 48);
}

#[test]
fn a_buffer_serves_again_unless_it_is_shared() {
    let mut bytes = Bytes::from(&[1; 100][..]);
    let place = bytes.as_ptr();
    for len in [50, 0, 100] {
        bytes.assign(&vec![2; len]);
        assert_eq!((bytes.as_ptr(), bytes.len()), (place, len));
    }
}

#[test]
fn changing_a_string_leaves_its_clones_alone() {
    for_seeds(50, |rng| {
        let mut strings = vec![(Bytes::default(), Vec::new())];
        for _ in 0..200 {
            let (mut bytes, mut expected) = strings.swap_remove(rng.usize(..strings.len()));
            match rng.u8(..5) {
                0 => strings.push((bytes.clone(), expected.clone())),
                1 => bytes = bytes.into_vec().into(),
                2 => {
                    let start = rng.usize(..=expected.len());
                    bytes = bytes::Bytes::from(bytes).slice(start..).into();
                    expected.drain(..start);
                }
                _ => {
                    expected = (0..rng.usize(..80)).map(|_| rng.u8(..)).collect();
                    bytes.assign(&expected);
                }
            }
            strings.push((bytes, expected));
            assert!(strings.iter().all(|(bytes, expected)| bytes == expected));
        }
    });
}
