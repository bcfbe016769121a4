//! `retick inspect`, on a recording of a player with an awkward name.

use retick::*;
use retick_lab::{Lab, Link};
use std::path::PathBuf;

const NAME: &str = "<script>\"&\n\x1b[2J";

#[derive(State, Clone, Default)]
struct Sign(String);

#[derive(Clone)]
struct Board;

impl Game for Board {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<Sign>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Sign::default()).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        if sim.is_server() && sim.tick() == Tick(90) {
            sim.each(|_, Sign(text): &mut Sign| *text = "<img>".into());
        }
    }
}

fn recording() -> Vec<u8> {
    let (mut lab, mut recorder) =
        (Lab::new(Board, Link::rtt_ms(100), 1), Recorder::new(Vec::new()));
    let player = lab.join();
    lab.client_mut(player).explain_rollbacks(true);
    recorder.name(player, NAME);
    lab.run_with(180, |_, client, events| recorder.add_client(client, events).unwrap());
    recorder.get_mut().clone()
}

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// What it prints, or its error.
fn inspect(name: &str, bytes: &[u8], flags: &[&str]) -> Result<String, String> {
    std::fs::write(path(name), bytes).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_retick"));
    let output =
        command.args(["inspect", name]).args(flags).current_dir(path("")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_summary_and_the_page_name_the_rollback_and_keep_text_as_text() {
    let summary = inspect("whole", &recording(), &["--html"]).unwrap();
    assert!(
        summary.contains("  1  <script>\"&\u{fffd}\u{fffd}[2J\n") && summary.contains("Sign.0"),
        "{summary}"
    );
    let page = std::fs::read_to_string(path("whole.html")).unwrap();
    assert!(!page.contains("<script") && !page.contains("<img"));
    for part in [
        "&lt;script&gt;&quot;&amp;",
        "&quot;&lt;img&gt;&quot;",
        "only the server wrote it",
        "href=\"#rollback-0-",
        "id=\"rollback-0-",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_cut_file_is_read_and_a_bad_one_is_refused() {
    let mut bytes = recording();
    assert!(
        inspect("cut", &bytes[..bytes.len() - 2], &[]).unwrap().contains("The file is cut short.")
    );
    assert!(inspect("own", &bytes, &["--html=own"]).unwrap_err().contains("is not a page"));
    assert_eq!(std::fs::read(path("own")).unwrap(), bytes);
    bytes[900] ^= 1;
    assert!(inspect("corrupt", &bytes, &[]).unwrap_err().contains("corrupt at byte"));
    bytes[8] = 2;
    assert!(inspect("newer", &bytes, &[]).unwrap_err().contains("has format 2"));
    assert_eq!(
        inspect("other", b"hello", &[]).unwrap_err(),
        "error: cannot read other: this is not a retick recording\n"
    );
}
