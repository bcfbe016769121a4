use retick::State;

#[derive(State, Clone, Default)]
struct Whole(#[net(interpolate)] u16);

#[derive(State, Clone, Default)]
struct Zero(#[net(step = 0.0)] f32);

#[derive(State, Clone, Default)]
struct Yaw(#[net(interpolate = rotation)] f32);

fn main() {}
