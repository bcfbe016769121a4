//! A predicted game and its server. The arrow keys move the square, and it eats the dots.

use bevy::prelude::*;
use bevy_retick::{AppExt, ClientPlugin, NetClient, Networked, Predicted};
use retick::{Client, Game, PlayerId, Schema, Server, Sim};
use retick_net::{Certificate, Listener, Stop};

#[derive(retick::State, Clone, Default)]
struct Spot(#[net(step = 0.1, interpolate)] Vec2);

#[derive(retick::Input, Clone, Default)]
struct Stick(Vec2);

struct Dots;

impl Game for Dots {
    type Input = Stick;

    fn schema(schema: &mut Schema) {
        schema.state::<Spot>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Spot::default()).controlled_by(player);
        (9..99).for_each(|n| _ = sim.spawn(Spot(Vec2::from_angle(n as f32) * 3.3 * n as f32)));
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|eater, Stick(push), Spot(at): &mut Spot| {
            *at += push.clamp_length_max(1.0) * 300.0 * sim.dt();
            let near = sim.iter::<Spot>().filter(|it| it.0 != eater && it.1.0.distance(*at) < 24.0);
            near.for_each(|(dot, _)| sim.despawn(dot));
        });
    }
}

fn read_keys(keys: Res<ButtonInput<KeyCode>>) -> Stick {
    let axis = |up, down| f32::from(keys.pressed(up)) - f32::from(keys.pressed(down));
    use KeyCode::*;
    Stick(vec2(axis(ArrowRight, ArrowLeft), axis(ArrowUp, ArrowDown)))
}

fn dress(new: On<Add, Networked>, own: Query<&Predicted>, mut commands: Commands) {
    let (hue, size) = if own.contains(new.entity) { (40.0, 36.0) } else { (190.0, 10.0) };
    let sprite = Sprite::from_color(Hsla::hsl(hue, 0.9, 0.6), Vec2::splat(size));
    commands.entity(new.entity).insert(sprite);
}

fn main() -> Result<AppExit> {
    let mut listener = Listener::bind("127.0.0.1:0", &Certificate::self_signed()?)?;
    let client = NetClient::new(Client::new(Dots), listener.connect_local());
    std::thread::spawn(|| listener.run(&mut Server::new(Dots), &Stop::default(), |_, _, _| {}));
    let mut app = App::new();
    app.add_plugins((DefaultPlugins, ClientPlugin::<Dots>::new(read_keys))).insert_non_send(client);
    app.replicate_as(|Spot(at): &Spot, it: &mut Transform| it.translation = at.extend(0.0));
    app.add_observer(dress).world_mut().spawn(Camera2d);
    Ok(app.run())
}
