use retick::{Input, State};

#[derive(State, Clone, Default)]
struct Whole(#[net(interpolate)] u16);

#[derive(State, Clone, Default)]
struct Zero(#[net(step = 0.0)] f32);

#[derive(State, Clone, Default)]
struct Yaw(#[net(interpolate = rotation)] f32);

#[derive(State, Clone, Default)]
struct Team(#[net(to = group(8))] u8);

#[derive(Input, Clone, Default)]
struct Chat(String);

#[derive(Input, Clone, Default)]
struct Wheel(#[net(sum)] Option<f32>);

#[derive(retick::Synced, Clone, Default)]
struct Target(retick::Entity);

fn main() {}
