use retick::{Effect, Field, Input, Rpc, State, Synced};

#[derive(State, Clone, Default)]
struct Unknown(#[net(quantize = 100)] f32);

#[derive(State, Clone, Default)]
struct NoSize(#[net(step)] f32);

#[derive(State, Clone, Default)]
struct Both(#[net(step = 0.1, snap = 0.1)] f32);

#[derive(State, Clone, Default)]
struct Nobody(#[net(to = friends)] f32);

#[derive(State, Clone, Default)]
struct LocalAndMore(#[net(local, step = 0.1)] f32);

#[derive(Input, Clone, Default)]
struct Blended(#[net(interpolate)] f32);

#[derive(Field, Clone)]
struct Nested(#[net(step = 0.1)] f32);

#[derive(State, Clone, Default)]
enum Choice {
    #[default]
    One,
}

#[derive(State, Clone, Default)]
struct Torn(#[net(always_rollback, never_rollback)] u8);

#[derive(Effect, Clone, Default)]
struct Spark(#[net(notify)] u8);

#[derive(Rpc, Clone, Default)]
#[net(from = team)]
struct Order;

#[derive(Rpc, Clone, Default)]
#[net(buffered, reply = bool)]
struct Poll;

#[derive(Synced, Clone, Default)]
struct Title(#[net(to = predictors)] u8);

#[derive(retick::State, Clone, Default)]
struct SixtyFive(
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
);

fn main() {}
