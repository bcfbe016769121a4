//! `arena serve`, `bots`, `keygen` and `token`, as separate processes on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};

/// Killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Process {
    /// Also returns the first line that it prints.
    fn start(arguments: &str) -> (Self, String) {
        let mut child =
            arena(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (Self(child), line)
    }

    /// Waits for its end, and returns whether that was a success and what it has logged.
    fn finish(mut self) -> (bool, String) {
        let mut log = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        (self.0.wait().unwrap().success(), log)
    }
}

fn arena(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_arena"));
    command.args(arguments.split_whitespace()).current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

/// What it prints, or its error.
fn run(arguments: &str) -> Result<String, String> {
    let Output { status, stdout, stderr } = arena(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if status.success() { Ok(text(stdout)) } else { Err(text(stderr)) }
}

/// Also returns the command that sends a bot there.
fn serve(flags: &str) -> (Process, String) {
    let (server, line) = Process::start(&format!("serve --address 127.0.0.1:0 {flags}"));
    let words: Vec<_> = line.split_whitespace().collect();
    (server, format!("bots {} --fingerprint {} --count 1", words[2], words[6]))
}

#[test]
fn a_killed_server_is_reported() {
    let (server, bot) = serve("");
    let (bot, _) = Process::start(&bot);
    drop(server);
    assert_eq!(bot.finish(), (false, "error: the other side does not answer\n".into()));
}

#[test]
fn a_killed_client_is_let_go_while_another_plays_on() {
    let (mut server, bot) = serve("--grace-seconds 3");
    drop(Process::start(&bot));
    run(&format!("{bot} --seconds 6")).unwrap();
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let left = log.find(|line| line.contains("left") && line.contains("player=0")).unwrap();
    assert!(left.contains("the other side does not answer"), "{left}");
}

#[cfg(unix)]
#[test]
fn sigterm_drains_and_then_tells_the_players() {
    let (server, bot) = serve("--drain-seconds 1 --bots 2 --matches a,b");
    let (bot, _) = Process::start(&format!("{bot} --match b"));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {}", server.0.id())])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        bot.finish(),
        (false, "error: the server has shut down: it was asked to stop\n".into())
    );
    let (is_clean, log) = server.finish();
    assert!(is_clean && log.contains("draining"), "{log}");
}

#[test]
fn tokens_are_checked_and_refusals_are_counted() {
    let file = format!("key-{}", std::process::id());
    let key = run(&format!("keygen {file}")).unwrap();
    assert!(run(&format!("keygen {file}")).unwrap_err().contains("cannot create"));
    let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (_server, bot) = serve(&format!("--token-key {key} --metrics {metrics}"));
    let bot = format!("{bot} --seconds 1 --token {}", run(&format!("token {file} red")).unwrap());
    std::fs::remove_file(format!("{}/{file}", env!("CARGO_TARGET_TMPDIR"))).unwrap();
    run(&bot).unwrap();
    assert!(run(&bot).unwrap_err().contains("the join token has been used already"));

    let (mut http, mut page) = (TcpStream::connect(metrics).unwrap(), String::new());
    http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    http.read_to_string(&mut page).unwrap();
    for line in [
        r#"retick_refusals_total{match="main",reason="UsedToken"} 1"#,
        "retick_update_seconds{",
        "retick_players{",
    ] {
        assert!(page.contains(line), "{page}");
    }
}
