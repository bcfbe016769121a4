//! A blob, as pieces of the one that the client has and bytes of its own.
//!
//! ```text
//! pieces   each: new bytes, a length to copy, and how far the source jumps for that copy
//! end      a copy of length 0
//! ```

use super::bits::{BitReader, BitWriter};
use super::{Dropped, require};
use crate::field::Blob;
use crate::limits::MAX_COLLECTION_BYTES;
use crate::world::Map;

/// The shortest match that is looked for away from where the last one ended.
const WINDOW: usize = 8;
const NEAR: [isize; 11] = [0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5];

pub(super) fn write(out: &mut BitWriter<'_>, old: &Blob, new: &Blob) {
    let (old, new) = (old.as_deref().unwrap_or_default(), new.as_deref().unwrap_or_default());
    let prefix = common_prefix(old, new);
    let suffix = common_suffix(&old[prefix..], &new[prefix..]);
    let (old_end, new_end) = (old.len() - suffix, new.len() - suffix);

    // How much of each the pieces so far have passed.
    let (mut source, mut done) = (0, 0);
    let mut copy = |from: usize, to: usize, len: usize| {
        if len > 0 {
            out.bytes(&new[done..to]);
            out.number(len as u64);
            out.signed(from as i64 - source as i64);
            (source, done) = (from + len, to + len);
        }
        (source, done)
    };
    let (mut last, mut at, mut index) = (copy(0, 0, prefix), prefix, None);
    while let Some(window) = new[..new_end].get(at..at + WINDOW).filter(|_| !old.is_empty()) {
        // After a small edit the rest is about where it was. Only other edits need the index.
        let (skipped, aligned) = (at - last.1, last.0 + at - last.1);
        let mut near = NEAR.iter().filter_map(|&shift| aligned.checked_add_signed(shift));
        let found = near.find(|&from| old.get(from..from + WINDOW) == Some(window)).or_else(|| {
            let index = (skipped >= 2 * WINDOW)
                .then(|| index.get_or_insert_with(|| windows(old, prefix..old_end)));
            index?.get(window).copied()
        });
        match found {
            Some(from) => {
                let back = common_suffix(&old[..from], &new[last.1..at]);
                last = copy(
                    from - back,
                    at - back,
                    back + common_prefix(&old[from..], &new[at..new_end]),
                );
                at = last.1;
            }
            None => at += 1,
        }
    }
    let (_, done) = copy(old_end, new_end, suffix);
    out.bytes(&new[done..]);
    out.number(0);
}

fn windows(old: &[u8], range: std::ops::Range<usize>) -> Map<&[u8], usize> {
    old[range.clone()].chunks_exact(WINDOW).zip(range.step_by(WINDOW)).rev().collect()
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    // Whole chunks compare a vector at a time.
    let chunks = a.chunks_exact(64).zip(b.chunks_exact(64)).take_while(|(a, b)| a == b).count();
    64 * chunks + a[64 * chunks..].iter().zip(&b[64 * chunks..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let whole =
        64 * a.rchunks_exact(64).zip(b.rchunks_exact(64)).take_while(|(a, b)| a == b).count();
    let (a, b) = (a[..a.len() - whole].iter().rev(), b[..b.len() - whole].iter().rev());
    whole + a.zip(b).take_while(|(a, b)| a == b).count()
}

pub(super) fn read(from: &mut BitReader<'_>, blob: &mut Blob) -> Result<(), Dropped> {
    const TOO_LONG: &str = "a collection is too long";
    let (old, mut new, mut source) = (blob.as_deref().unwrap_or_default(), Vec::new(), 0usize);
    loop {
        new.extend_from_slice(from.bytes(MAX_COLLECTION_BYTES - new.len())?);
        let len = from.count(MAX_COLLECTION_BYTES - new.len(), TOO_LONG)?;
        if len == 0 {
            break;
        }
        let start = source.saturating_add_signed(from.signed()? as isize);
        source = start.saturating_add(len);
        require(source <= old.len(), "a patch copies what is not there")?;
        new.extend_from_slice(&old[start..source]);
    }
    *blob = (!new.is_empty()).then(|| new.into());
    Ok(())
}
