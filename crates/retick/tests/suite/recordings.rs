use crate::toy::*;
use retick::*;
use retick_lab::Lab;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

#[derive(Field, Clone, Debug, Default, PartialEq)]
enum Mood {
    #[default]
    Calm,
    Angry(Entity, u64),
}

#[derive(State, Clone, Debug, Default, PartialEq)]
struct Diary {
    title: String,
    #[net(snap = 0.5)]
    weight: f64,
    pages: BTreeMap<u8, Vec<i16>>,
    mood: Option<Mood>,
}

/// Each shot makes a sound, and a bullet that flies for a second. Its level has a diary.
#[derive(Clone)]
struct Range(&'static str);

impl Game for Range {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Health>().state::<Diary>().effect::<Bang>();
    }

    fn level(&self) -> Level {
        Level::new(self.0, &[])
    }

    fn start(&self, sim: &Sim<Self>) {
        sim.spawn(Diary::default());
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn((Body::default(), health(9))).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        let tick = sim.tick().0;
        sim.each_controlled(|shooter, controls, health: &mut Health| {
            if let Some(press) = controls.fire.pressed() {
                health.points += 1;
                sim.cause(press).emit(Bang(health.points));
                sim.cause(press).spawn(Body { x: 0.0, drift: 0.5 }).child_of(shooter);
            }
        });
        sim.each(|entity, body: &mut Body| {
            body.x += body.drift;
            (body.x > 30.0).then(|| sim.despawn(entity));
        });
        sim.each(|entity, it: &mut Diary| {
            it.pages.entry(tick as u8 % 3).or_default().insert(0, tick as i16);
            (it.title, it.weight) = (format!("día {tick}"), tick as f64 / 2.0);
            it.mood = [None, Some(Mood::Calm), Some(Mood::Angry(entity, tick << 40))]
                [tick as usize % 3]
                .clone();
        });
    }
}

struct Match {
    server: Vec<u8>,
    client: Vec<u8>,
    worlds: BTreeMap<Tick, World>,
}

fn record(ticks: u64) -> Match {
    let (mut lab, mut worlds) = (Lab::new(Range("range"), rough(), 1), BTreeMap::new());
    let (mut server, mut client, player) =
        (Recorder::new(Vec::new()), Recorder::new(Vec::new()), lab.join());
    lab.client_mut(player).explain_rollbacks(true);
    client.name(player, "<b>Zoë</b>");
    for tick in 0..ticks {
        lab.run_with(1, |_, it, events| {
            client.add_client(it, events).unwrap();
            Controls {
                fire: Press::when(tick % 25 == 0 && tick + 40 < ticks),
                ..Controls::default()
            }
        });
        let events = lab.take_server_events();
        server.add_server(lab.server(), &events).unwrap();
        worlds.insert(lab.server().tick(), lab.server().world().clone());
        if tick == 50 {
            lab.set(lab.figure(player), |it: &mut Health| it.armour = 3);
        }
    }
    Match { server: server.get_mut().clone(), client: client.get_mut().clone(), worlds }
}

fn play<G: Game>(bytes: &[u8]) -> Playback {
    Playback::new::<G>(Recording::from_bytes(bytes).unwrap()).unwrap()
}

fn all<T: State>(view: &View) -> Vec<(Entity, T)> {
    Vec::from_iter(BTreeMap::from_iter(view.iter().map(|(entity, it)| (entity, T::clone(it)))))
}

fn bangs(playback: &mut Playback) -> Vec<i32> {
    let mut events = Vec::new();
    while !playback.is_over() {
        playback.advance(ms(7), &mut events);
    }
    events
        .iter()
        .filter_map(
            |it| if let Event::Effect(it) = it { it.get::<Bang>().map(|it| it.0) } else { None },
        )
        .collect()
}

#[test]
fn a_seek_to_any_tick_shows_the_servers_world_of_that_tick() {
    let Match { server, worlds, .. } = record(600);
    let (mut playback, mut rng, mut present) =
        (play::<Range>(&server), fastrand::Rng::with_seed(1), 0);
    for _ in 0..200 {
        let ((&tick, world), mut events) = (rng.choice(&worlds).unwrap(), Vec::new());
        playback.seek(tick, &mut events);
        let view = playback.view();
        assert_eq!(all::<Diary>(view), Vec::from_iter(world.iter()));
        assert_eq!(all::<Body>(view), Vec::from_iter(world.iter()));
        assert_eq!(all::<Owner>(view).len(), all::<Body>(view).len());
        for event in events {
            match event {
                Event::Appeared(..) => present += 1,
                Event::Left(..) => present -= 1,
                other => assert_eq!(other, Event::LoadLevel("range".into())),
            }
        }
        assert_eq!((view.time(), view.entities().len()), (tick.into(), present));
    }
}

#[test]
fn playing_blends_between_ticks_and_has_each_effect_and_change_once() {
    let Match { server, client, .. } = record(300);
    for bytes in [&server, &client] {
        assert_eq!(bangs(&mut play::<Range>(bytes)), Vec::from_iter(10..=20));
    }
    let (mut playback, mut events) = (play::<Range>(&server), Vec::new());
    playback.seek(Tick(100), &mut events);
    let (bullet, start) =
        all::<Body>(playback.view()).into_iter().find(|it| (1.0..20.0).contains(&it.1.x)).unwrap();
    playback.advance(Duration::from_secs(1) / 240, &mut events);
    assert!((playback.view().get::<Body>(bullet).unwrap().x - start.x - 0.125).abs() < 1e-3);
    assert!(playback.view().parent(bullet).is_some());
    events.clear();
    (0..100).for_each(|_| playback.advance(Duration::from_secs(1) / 60, &mut events));
    assert_eq!(events.iter().filter(|it| matches!(it, Event::Changed(_))).count(), 4);
}

#[test]
fn a_file_cut_anywhere_opens_up_to_its_last_whole_tick() {
    let (bytes, mut last) = (record(12).server, None);
    for length in 0..=bytes.len() {
        let end = match Recording::from_bytes(&bytes[..length]) {
            Ok(recording) => Some(*recording.ticks().unwrap().end()),
            Err(error) => (assert_eq!(error, RecordingError::Empty), None).1,
        };
        assert!(end == last || last.is_none() || end == last.map(|it| it + 1));
        let padded = Recording::from_bytes(&[&bytes[..length], &[0; 100]].concat());
        assert_eq!(padded.ok().map(|it| *it.ticks().unwrap().end()), end);
        last = end;
    }
    let [whole, cut] =
        [0, 3].map(|cut| Recording::from_bytes(&bytes[..bytes.len() - cut]).unwrap());
    assert_eq!(
        (
            whole.is_cut_short(),
            cut.is_cut_short(),
            whole.ticks().map(|it| it.end().since(*it.start()))
        ),
        (false, true, Some(11))
    );
}

#[test]
fn any_flipped_bit_is_an_error_that_says_what_to_do() {
    let bytes = record(12).server;
    for at in 0..bytes.len() - 1 {
        let mut bytes = bytes.clone();
        bytes[at] ^= 2 << (at % 7);
        match (at, Recording::from_bytes(&bytes).err().unwrap()) {
            (..8, RecordingError::NotARecording) | (8..10, RecordingError::Newer(_)) => {}
            (10.., RecordingError::Corrupt(start)) => {
                let before = Recording::from_bytes(&bytes[..start as usize]);
                assert!(matches!(before, Ok(_) | Err(RecordingError::Empty)));
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_kill_cam_keeps_only_the_last_seconds_and_follows_levels() {
    let (mut lab, mut recorder) =
        (Lab::new(Range("first"), rough(), 1), Recorder::new(Recording::default()));
    for tick in 0..3_000 {
        if tick == 2_950 {
            lab.server_mut().change_level(Range("second"));
        }
        lab.run(1);
        recorder.add_server(lab.server(), &[]).unwrap();
        recorder.get_mut().forget_before(lab.server().tick() - 120);
    }
    let (ticks, now) = (recorder.get_mut().ticks().unwrap(), lab.server().tick());
    assert_eq!(ticks, now - 120..=now);
    let (mut playback, mut events) =
        (Playback::new::<Range>(recorder.get_mut().clone()).unwrap(), Vec::new());
    playback.advance(Duration::ZERO, &mut events);
    assert_eq!(playback.view().time(), (now - 120).into());
    playback.advance(Duration::MAX, &mut events);
    events.retain(|it| matches!(it, Event::LoadLevel(_)));
    assert_eq!(events, ["first", "second"].map(|it| Event::LoadLevel(it.into())));
    assert!(recorder.get_mut().write_all(b"not a record").is_err());
}

#[test]
fn a_recorder_refuses_to_go_on_after_a_failed_write_or_with_another_match() {
    let (mut lab, mut room) = (Lab::new(Range("range"), rough(), 1), [0; 1 << 20]);
    let mut full = Recorder::new(std::io::Cursor::new(&mut room[..]));
    let mut reused = Recorder::new(Vec::new());
    for tick in 0..100 {
        lab.run(1);
        full.get_mut().set_position(if tick == 50 { 1 << 20 } else { 0 });
        assert_eq!(full.add_server(lab.server(), &[]).is_ok(), tick < 50);
        reused.add_server(lab.server(), &[]).unwrap();
    }
    let error = reused.add_server(&Server::new(Range("range")), &[]).unwrap_err();
    assert!(error.to_string().contains("another recorder for each match"), "{error}");
}

#[test]
fn the_first_frames_effects_play_and_so_do_cancellations() {
    let game = Toy::on_fire(|sim, press, _| {
        _ = (!sim.is_server()).then(|| sim.cause(press).emit(Bang(2)))
    });
    let (mut lab, [player]) = settled(game, rough(), 1);
    let (mut server, mut client) = (Recorder::new(Vec::new()), Recorder::new(Vec::new()));
    lab.server_mut().edit(|sim| sim.emit(Bang(1)));
    lab.run(1);
    let events = lab.take_server_events();
    server.add_server(lab.server(), &events).unwrap();
    let (mut playback, mut events) = (play::<Toy>(server.get_mut()), Vec::new());
    playback.advance(Duration::ZERO, &mut events);
    assert_eq!(events.iter().filter(|it| matches!(it, Event::Effect(_))).count(), 1);

    lab.run(60);
    lab.take_events(player);
    let mut presses = [true].into_iter();
    lab.run_with(90, |_, it, events| {
        client.add_client(it, events).unwrap();
        Controls { fire: Press::when(presses.next().is_some()), ..Controls::default() }
    });
    let (mut playback, mut events) = (play::<Toy>(client.get_mut()), Vec::new());
    playback.advance(Duration::MAX, &mut events);
    events.retain(|it| matches!(it, Event::Effect(_) | Event::Cancelled(_)));
    assert!(matches!(&events[..], [Event::Effect(it), Event::Cancelled(id)] if it.id() == *id));
    playback.seek(*playback.recording().ticks().unwrap().end(), &mut events);
    assert!(playback.is_over());
}

mod later {
    use retick::*;

    #[derive(State, Clone, Default)]
    pub struct Diary {
        pub author: String,
        pub pages: std::collections::BTreeMap<u8, Vec<i16>>,
    }

    #[derive(State, Clone, Default)]
    pub struct Body {
        pub x: f64,
    }

    pub struct Build<T>(T);

    impl<T: State> Game for Build<T> {
        type Input = ();

        fn schema(schema: &mut Schema) {
            schema.state::<T>();
        }

        fn tick(&self, _: &Sim<Self>) {}
    }
}

#[test]
fn a_later_build_gets_the_fields_that_it_still_has_or_is_told_which_has_changed() {
    let Match { server, worlds, .. } = record(60);
    let mut playback = play::<later::Build<later::Diary>>(&server);
    playback.seek(Tick(u64::MAX), &mut Vec::new());
    let (entity, truth) = worlds.values().last().unwrap().iter::<Diary>().next().unwrap();
    let shown = playback.view().get::<later::Diary>(entity).unwrap();
    assert_eq!((&shown.author[..], &shown.pages), ("", &truth.pages));
    let error =
        Playback::new::<later::Build<later::Body>>(playback.recording().clone()).err().unwrap();
    assert!(
        error.to_string().ends_with("`Body.x: f32, step = 0.001` where the game has `Body.x: f64`"),
        "{error}"
    );
}

/// It was written as `record(120).client`. Never write it again: it stands for what users have kept.
#[test]
fn a_file_of_format_1_opens_whole() {
    let mut playback = play::<Range>(&std::fs::read("tests/format-1.retick").unwrap());
    let it = playback.recording().clone();
    assert_eq!(
        (it.tick_rate(), it.player(), &it.names()[&PlayerId(0)][..]),
        (Some(60), Some(PlayerId(0)), "<b>Zoë</b>")
    );
    let explained = it.explanations().iter().find(|it| it.field == "Health.armour").unwrap();
    assert_eq!((&explained.confirmed[..], explained.blame), ("3", Blame::ServerWrite));
    let (diary, sample) =
        (it.components().position(|it| it.0 == "Diary").unwrap(), it.samples().last().unwrap());
    assert!(
        (100..160).contains(&sample.round_trip.as_millis())
            && (100..sample.bytes).contains(&sample.bytes_by_component[diary]),
        "{sample:?}"
    );
    assert_eq!(bangs(&mut playback), [10, 11, 12, 13]);
    let (entity, diary) = all::<Diary>(playback.view()).remove(0);
    let tick = (diary.weight * 2.0) as u64;
    assert_eq!(
        (diary.title, diary.pages[&(tick as u8 % 3)][0]),
        (format!("día {tick}"), tick as i16)
    );
    let mut moods = (90..100).map(|tick| {
        playback.seek(Tick(tick), &mut Vec::new());
        playback.view().get::<Diary>(entity).unwrap().mood.clone()
    });
    assert!(moods.any(|mood| mood == Some(Mood::Angry(entity, 95 << 40))));
}
