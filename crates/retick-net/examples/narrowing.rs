//! Shows the budget following a link that drops from 10 Mbit/s to 256 kbit/s and comes back, over
//! real QUIC on loopback.

use retick::{Client, Game, Schema, Server, Sim, State};
use retick_lab::{Link, Relay};
use retick_net::{Certificate, Connection, Listener, Trust};

#[derive(State, Clone, Default)]
struct Spark(u16);

struct Sparks;

impl Game for Sparks {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<Spark>();
    }

    fn start(&self, sim: &Sim<Self>) {
        (0..2_000).for_each(|_| _ = sim.spawn(Spark(0)));
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each(|spark, Spark(glow)| *glow = sim.cause(spark).random().bits() as u16);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let certificate = Certificate::self_signed()?;
    let mut listener = Listener::bind("127.0.0.1:0", &certificate)?;
    let relay = Relay::start(listener.address(), Link::rtt_ms(60), 1)?;
    let trust = Trust::fingerprint(certificate.fingerprint());
    let mut connection = Connection::open(&relay.address().to_string(), &trust)?;
    let (mut server, mut client) = (Server::new(Sparks), Client::new(Sparks));

    println!("seconds  link kbit/s  received kbit/s  round trip ms");
    for (kbps, seconds) in [(10_000, 4), (256, 10), (10_000, 8)] {
        relay.set_link(Link::rtt_ms(60).bandwidth_kbps(kbps));
        for half in 1..=2 * seconds {
            let (end, before) = (server.tick() + 30, client.stats().traffic.bytes_received);
            while server.tick() < end {
                listener.wait_for_tick(&server);
                listener.update(&mut server, &mut Vec::new());
                connection.update(&mut client, (), &mut Vec::new());
            }
            let (stats, time) = (client.stats(), f64::from(half) / 2.0);
            let received = (stats.traffic.bytes_received - before) * 16 / 1_000;
            println!("{time:7.1}  {kbps:11}  {received:15}  {:13}", stats.round_trip.as_millis());
        }
    }
    Ok(())
}
