//! Headless Chromium and a native client in one match. It needs `chromedriver` on the path.

use arena::bot::own_fighter;
use arena::game::Arena;
use arena::social::{Said, Say};
use arena::state::{Body, Controls, Health};
use retick::{Client, Event};
use retick_net::{Connection, Trust};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const ENTER: &str = "\u{e007}";

/// Killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Also returns the rest of the first line that it prints with `prefix`.
fn start(command: &mut Command, prefix: &str) -> (Process, String) {
    let mut child = command.stdout(Stdio::piped()).spawn().expect("the program is installed");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let rest = lines.find_map(|line| Some(line.strip_prefix(prefix)?.to_owned()));
    std::thread::spawn(move || lines.count());
    (Process(child), rest.expect("it has started"))
}

struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    fn new() -> Self {
        let started = "ChromeDriver was started successfully on port ";
        let (_driver, port) = start(Command::new("chromedriver").arg("--port=0"), started);
        let mut flags = vec!["--headless", "--window-size=1360,900", "--enable-unsafe-swiftshader"];
        flags.extend([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|it| it.stdout == b"0\n");
        flags.extend(is_root.then_some("--no-sandbox"));
        let mut browser = Self {
            session: format!("http://127.0.0.1:{}session", port.replace('.', "/")),
            _driver,
        };
        let wishes = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } });
        browser.session += &format!("/{}", browser.post("", wishes)["sessionId"].as_str().unwrap());
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let answer = ureq::post(format!("{}{path}", self.session)).send_json(body);
        answer.unwrap().body_mut().read_json::<Value>().unwrap()["value"].take()
    }

    fn evaluate(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// What the page says that it shows.
    fn scene(&self) -> String {
        self.evaluate("return document.querySelector('canvas').textContent")
            .as_str()
            .unwrap()
            .into()
    }

    /// Where it shows the fighter whose line starts like this.
    fn shows(&self, who: &str) -> Option<[f32; 2]> {
        let scene = self.scene();
        let (x, y) = scene
            .lines()
            .find_map(|line| line.strip_prefix(who)?.strip_prefix(" at ")?.split_once(' '))?;
        Some([x.parse().unwrap(), y.parse().unwrap()])
    }

    fn key(&self, action: &str, key: &str) {
        let actions = [json!({ "type": action, "value": key })];
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }),
        );
    }

    /// Each key gets a few frames to itself.
    fn tap(&self, key: &str) {
        ["keyDown", "keyUp"].into_iter().for_each(|action| self.key(action, key));
        let frames = "let n = 4; const wait = () => n-- ? requestAnimationFrame(wait) : arguments[0](); wait()";
        self.post("/execute/async", json!({ "script": frames, "args": [] }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = ureq::delete(&self.session).call();
    }
}

struct Native {
    client: Client<Arena>,
    connection: Connection,
    chat: Vec<String>,
}

impl Native {
    /// Plays until `done`. The deadline is far beyond need.
    fn until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        while !done(self) {
            assert!(began.elapsed() < Duration::from_secs(90), "it never happened that {what}");
            let mut events = Vec::new();
            self.connection.update(&mut self.client, Controls::default(), &mut events);
            let said = |event| {
                if let Event::Call(call) = event { call.get::<Said>().cloned() } else { None }
            };
            self.chat.extend(events.into_iter().filter_map(said).map(|it| it.text));
            assert_eq!(self.client.disconnect_reason(), None);
            std::thread::sleep(Duration::from_millis(15));
        }
    }

    fn other(&self) -> Option<[f32; 2]> {
        let view = self.client.view();
        let (other, _) = view.iter::<Health>().find(|(entity, _)| !view.is_predicted(*entity))?;
        Some(view.get::<Body>(other)?.position.into())
    }

    /// Holds a key in the browser until this client sees that player two metres further along x.
    fn watch_walk(&mut self, browser: &Browser, key: &str, sign: f32) {
        let [from, _] = self.other().unwrap();
        browser.key("keyDown", key);
        self.until("the browser's player moved", |it| {
            it.other().is_some_and(|[x, _]| (x - from) * sign > 2.0)
        });
        browser.key("keyUp", key);
        self.until("both showed it in one place", |it| {
            is_near(it.other(), browser.shows("player 1 (you)"))
        });
    }
}

fn is_near(a: Option<[f32; 2]>, b: Option<[f32; 2]>) -> bool {
    a.zip(b).is_some_and(|(a, b)| (a[0] - b[0]).abs() < 0.06 && (a[1] - b[1]).abs() < 0.06)
}

#[test]
#[ignore = "needs Chromium and the wasm32 target"]
fn a_browser_and_a_native_client_play_together() {
    let (_site, url) = start(
        Command::new(env!("CARGO_BIN_EXE_arena-web")).args(["--port=0", "--bots=0"]),
        "open ",
    );
    let server: Value =
        ureq::get(format!("{url}server.json")).call().unwrap().body_mut().read_json().unwrap();
    let trust = Trust::fingerprint(server["fingerprint"].as_str().unwrap().parse().unwrap());
    let connection = Connection::open(server["address"].as_str().unwrap(), &trust).unwrap();
    let mut native = Native { client: Client::new(Arena::default()), connection, chat: Vec::new() };
    native.until("the native client joined", |it| it.client.is_playing());

    let browser = Browser::new();
    browser.post("/url", json!({ "url": url }));
    let own = |it: &Native| own_fighter(&it.client).map(|(_, at)| at.into());
    native.until("each saw the other", |it| {
        it.other().is_some() && is_near(own(it), browser.shows("player 0"))
    });
    native.watch_walk(&browser, "d", 1.0);

    // A tab in the background gets no frames, here for longer than any history is kept.
    let tab = ureq::get(format!("{}/window", browser.session))
        .call()
        .unwrap()
        .body_mut()
        .read_json::<Value>()
        .unwrap();
    browser.evaluate(
        "addEventListener('visibilitychange', () => window.wasHidden ||= document.hidden)",
    );
    let other = browser.post("/window/new", json!({ "type": "tab" }));
    browser.post("/window", json!({ "handle": other["handle"] }));
    let hidden = Instant::now();
    native.client.send((), Say("meanwhile".into())).unwrap();
    native.until("a minute passed", |_| hidden.elapsed() > Duration::from_secs(60));
    browser.post("/window", json!({ "handle": tab["value"] }));
    assert_eq!(browser.evaluate("return window.wasHidden"), true);
    native.watch_walk(&browser, "a", -1.0);

    [ENTER, "h", "i", ENTER].into_iter().for_each(|key| browser.tap(key));
    native.until("chat arrived once", |it| it.chat == ["meanwhile", "hi"]);

    let wrong = "const { Page } = await import('./arena.js');
        const canvas = document.body.appendChild(document.createElement('canvas'));
        window.stranger = await Page.start(canvas, ADDRESS, '0'.repeat(64));";
    browser.evaluate(&wrong.replace("ADDRESS", &server["address"].to_string()));
    native.until("a wrong fingerprint was refused", |_| {
        browser
            .evaluate("return stranger.describe()")
            .to_string()
            .contains("certificate is not the one")
    });

    browser.post("/url", json!({ "url": "about:blank" }));
    native.until("the browser's player left", |it| it.other().is_none());
}
