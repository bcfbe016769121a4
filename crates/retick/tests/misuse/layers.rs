use retick::{Call, Game, Rpc, Sim, To};

#[derive(Rpc, Clone, Default)]
struct Say(String);

fn tick(sim: &Sim<impl Game>) {
    sim.send(To::All, (), Say::default());
}

fn answer(call: &Call) {
    call.request::<Say>();
}

fn main() {}
