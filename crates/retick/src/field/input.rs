//! What a player controls the game with.

use super::leaves::{Real, each_leaf};
use super::record::for_fields;
use super::{Field, FieldMask, Gather, Leaves, Precision, Reader, Record, RecordOps};
use super::{Shape, Visitor, Writer};
use crate::limits::MAX_INPUT_NUMBERS;

/// What a player sends to the server for each tick.
///
/// ```
/// #[derive(retick::Input, Clone, Default)]
/// struct Controls {
///     #[net(step = 0.01)]
///     walk: [f32; 2],
///     crouch: bool,
///     fire: retick::Press,
/// }
/// ```
///
/// The default value is the neutral input: what a player who touches nothing sends. A game passes
/// a value for every frame, and retick makes one for every tick out of them.
///
/// | `#[net(..)]` on a field | Meaning |
/// |---|---|
/// | none | The tick gets the value of the latest frame. |
/// | `sum` | The tick gets the sum of the frames since the last tick, as for mouse movement. Nothing is counted twice. |
/// | `at_press` | A tick with a [`Press`] gets the value from the frame of that press, as for aim. |
/// | `step = 0.01` | The field is rounded to this step, before the client itself uses it. |
///
/// NaN and infinity never reach `tick`. Any other value of a field's type can, so clamp what a
/// cheater could exaggerate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input",
    note = "add `#[derive(retick::Input, Clone, Default)]` to `{Self}`"
)]
pub trait Input: Record {}

impl Record for () {
    const NAME: &'static str = "()";

    fn visit(_: &mut impl Visitor<Self>) {}
}

impl Input for () {}

/// An input field for something that happens once, such as a jump or a shot.
///
/// Exactly one tick sees each press, whether its frame runs no tick or five, and even if it
/// reaches the server late. For a key that is held down, use a `bool`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Press(Option<Pressed>);

impl Press {
    /// A press if `happened`. Pass `true` only in the frame where the key went down.
    pub fn when(happened: bool) -> Self {
        Self(happened.then_some(Pressed(PressId::default())))
    }

    /// Whether this tick has the press.
    pub fn is_pressed(self) -> bool {
        self.0.is_some()
    }

    /// The press, if this tick has one.
    pub fn pressed(self) -> Option<Pressed> {
        self.0
    }
}

/// One particular press. It is the same on the client and the server, and in every replay.
///
/// Give it to [`Sim::cause`](crate::Sim::cause) in the tick that sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pressed(pub(crate) PressId);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PressId {
    pub player: u32,
    /// The tick that the client stamped, which may be before the tick that sees the press.
    pub stamp: u64,
    /// The place of the press among those of the input type.
    pub index: u8,
}

impl Field for Press {
    const SHAPE: Shape = Shape::lanes(1);

    fn describe() -> String {
        "Press".into()
    }

    fn print(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.is_pressed().print(out)
    }

    fn same(&self, other: &Self) -> bool {
        self.is_pressed() == other.is_pressed()
    }

    fn write(&self, out: &mut Writer<'_>) {
        self.is_pressed().write(out);
    }

    fn read(from: &mut Reader<'_>) -> Self {
        Self::when(bool::read(from))
    }

    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        visit.press(self, *other);
    }
}

/// An input has three parts: what is held, what is summed, and its presses with their `at_press`
/// fields. The last two are its *events*, which must count once.
pub(crate) trait InputOps: Input {
    fn to_lanes(&self, lanes: &mut [i32]) {
        self.write((FieldMask::MAX, FieldMask::MAX), Precision::Rounded, &mut Writer::new(lanes));
    }

    fn from_lanes(lanes: &[i32]) -> Self {
        let mut input = Self::default();
        input.read((FieldMask::MAX, FieldMask::MAX), Precision::Rounded, &mut Reader::new(lanes));
        input
    }

    /// The input as the server will read it.
    fn rounded(mut self) -> Self {
        let mut lanes = [0; MAX_INPUT_NUMBERS];
        self.make_finite();
        self.to_lanes(&mut lanes);
        Self::from_lanes(&lanes)
    }

    fn has_press(&self) -> bool {
        let mut any = false;
        each_input_leaf(&mut self.clone(), &mut Presses(&mut |press| any |= press.is_pressed()));
        any
    }

    fn can_have_events() -> bool {
        let mut any = Self::mask(|policy, _, _| policy.gather == Gather::Sum) != 0;
        each_input_leaf(&mut Self::default(), &mut Presses(&mut |_| any = true));
        any
    }

    fn has_events(&self) -> bool {
        self.has_press() || self.diff(&self.held()) != 0
    }

    /// The input without its events.
    fn held(&self) -> Self {
        let mut held = self.clone();
        each_input_leaf(&mut held, &mut Presses(&mut |press| *press = Press(None)));
        let this = &mut held;
        for_fields!(Self, [this: &'a mut R], |member: F| if member.policy.gather == Gather::Sum {
            each_leaf((member.get_mut)(this), &mut Add(-1));
        });
        held
    }

    /// Adds `sign` times the sums of `other`.
    fn add_sums(&mut self, other: &Self, sign: i8) {
        let this = self;
        for_fields!(Self, [this: &'a mut R, other: &'a R, sign: i8], |member: F| {
            if member.policy.gather == Gather::Sum {
                (member.get_mut)(this).leaves((member.get)(other), &mut Add(*sign));
            }
        });
    }

    /// Takes the presses of `other`, and the fields that go with them.
    fn take_presses(&mut self, other: &Self) {
        let this = self;
        for_fields!(Self, [this: &'a mut R, other: &'a R], |member: F| {
            let (ours, theirs) = ((member.get_mut)(this), (member.get)(other));
            if member.policy.gather == Gather::AtPress || holds_press(theirs) {
                ours.clone_from(theirs);
            }
        });
    }

    /// Gives each press its identity.
    fn identify_presses(&mut self, mut id: PressId) {
        let mut identify = |press: &mut Press| {
            press.0 = press.0.map(|_| Pressed(id));
            id.index += 1;
        };
        each_input_leaf(self, &mut Presses(&mut identify));
    }
}

impl<I: Input> InputOps for I {}

fn each_input_leaf<I: Input, L: Leaves>(input: &mut I, leaves: &mut L) {
    struct Each<'a, I, L>(&'a mut I, &'a mut L);

    impl<I, L: Leaves> Visitor<I> for Each<'_, I, L> {
        fn field<F: Field>(&mut self, member: super::Member<I, F>) {
            each_leaf((member.get_mut)(self.0), self.1);
        }
    }

    I::visit(&mut Each(input, leaves));
}

struct Presses<'a>(&'a mut dyn FnMut(&mut Press));

impl Leaves for Presses<'_> {
    fn press(&mut self, press: &mut Press, _: Press) {
        self.0(press);
    }
}

fn holds_press<F: Field>(field: &F) -> bool {
    let mut any = false;
    field.clone().leaves(field, &mut Presses(&mut |press| any |= press.is_pressed()));
    any
}

/// Adds this multiple of the other leaf. A sum that overflows keeps what it had.
struct Add(i8);

impl Leaves for Add {
    fn float<R: Real>(&mut self, value: &mut R, other: R) {
        let sum = *value + other * R::of(self.0.into());
        if sum.is_finite() {
            *value = sum;
        }
    }

    fn integer(&mut self, value: &mut i128, other: i128) {
        *value += other * i128::from(self.0);
    }
}
