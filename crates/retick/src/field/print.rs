//! Values as text, for explanations. A game's types need no `Debug`.

use super::Field;
use std::fmt;

/// How many characters are kept of a long value, and how many of them lead up to a difference.
const KEPT: usize = 160;
const LEAD: usize = 40;

/// Gives any field a `Debug`.
pub struct Printed<'a, F>(pub &'a F);

impl<F: Field> fmt::Debug for Printed<'_, F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.print(out)
    }
}

/// Cuts two long texts down to the place where they first differ.
pub(crate) fn excerpts(texts: [String; 2]) -> [String; 2] {
    if texts.iter().all(|text| text.len() <= KEPT) {
        return texts;
    }
    let same = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let start = same.saturating_sub(LEAD);
    texts.map(|text| {
        let mut rest = text.chars().skip(start);
        let (kept, dots): (String, _) =
            (rest.by_ref().take(KEPT).collect(), |is_cut| if is_cut { "…" } else { "" });
        format!("{}{kept}{}", dots(start > 0), dots(rest.next().is_some()))
    })
}
