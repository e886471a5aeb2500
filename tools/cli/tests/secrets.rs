//! Who gets in, and what is never printed.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::process::{Command, Output};

use support::{Daemon, fail, run, scratch, succeed, tickwire};

struct Keys {
    server: String,
    token: String,
    public: String,
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap().trim().to_owned()
}

impl Keys {
    fn new(test: &str) -> Self {
        let [server, token] = ["server", "token"].map(|kind| scratch(&format!("{test}-{kind}.key"), ""));
        [&server, &token].into_iter().try_for_each(std::fs::remove_file).unwrap();
        succeed(&format!("keygen {token} --kind token"), b"");
        Self { public: text(succeed(&format!("keygen {server}"), b"")), server, token }
    }

    fn serve(&self) -> Command {
        tickwire(&format!("serve --max-connections 8 --key {} --token-key {}", self.server, self.token))
    }

    fn make_token(&self, address: &str) -> String {
        let keys = format!("--token-key {} --server-key {}", self.token, self.public);
        text(succeed(&format!("token {keys} --server {address} --user-id 7 --expires-in 1h"), b""))
    }
}

fn config_with(variable: &str, value: &str) -> Output {
    tickwire("config").env(variable, value).output().unwrap()
}

#[test]
fn a_security_setting_that_is_blank_or_misspelt_stops_the_start() {
    let blank = ["TOKEN_KEY", "KEY", "BLOCK", "PUBLIC_ADDRESS", "SECURITY", "CONFIG"]
        .into_iter()
        .flat_map(|name| ["", " "].map(|value| (format!("TICKWIRE_{name}"), value)));
    let misspelt = [
        "TICKWIRE_TOKEN_KEY_FILE",
        "TICKWIRE_TOKEN_KEYS_PATH",
        "TICKWIRE_REQUIRE_TOKENS",
        "TICKWIRE_TOKN",
        "TICKWIRE_KEYFILE",
        "TICKWIRE_SERVER_KEY",
        "TICKWIRE_BLOCKLIST",
        "TICKWIRE_CONFIG_FILE",
        "TICKWRE_TOKEN_KEY",
        "TICK_WIRE_TOKEN_KEY",
    ];
    let misspelt = misspelt.into_iter().flat_map(|name| ["", "a.key"].map(|value| (name.to_owned(), value)));
    for (variable, value) in blank.chain(misspelt).chain([("TICKWIRE_TOKEN_KEY".to_owned(), " , ")]) {
        let output = config_with(&variable, value);
        assert!(
            output.status.code() == Some(2) && text(output.stderr).contains(&variable),
            "{variable}={value}"
        );
    }
    for flag in ["--token-key=,", "--token-key=", "--key=", "--block=,"] {
        fail(&format!("config {flag}"), b"", 2, "blank");
    }
    fail(&format!("config --config {}", scratch("comma.toml", "token_key = [',']")), b"", 2, "blank");
}

#[test]
fn variables_that_guard_nothing_do_not_stop_the_start() {
    for (variable, value) in [
        ("TICKWIRE_TOKEN_SERVICE_HOST", "10.0.0.1"),
        ("TICKWIRE_TOKEN_SERVICE_PORT_HTTP", "80"),
        ("TICKWIRE_KEYS_PORT", "tcp://10.0.0.1:80"),
        ("TICKWIRE_KEYS_PORT_80_TCP_ADDR", "10.0.0.1"),
        ("TICKWIRE_REGION", "north"),
        ("TICKWIRE_SHARDS", ""),
        ("TICKETS_TOKEN_KEY", "theirs"),
    ] {
        assert!(config_with(variable, value).status.success(), "{variable}");
    }
    assert!(text(config_with("tickwire_token_key", "a.key").stdout).contains("token_key = [\"a.key\"]"));
}

#[test]
fn a_secret_that_is_given_in_place_of_a_path_is_never_printed() {
    let keys = Keys::new("pasted");
    let [server, token_key] = [&keys.server, &keys.token].map(|file| text(std::fs::read(file).unwrap()));
    let bare = server.split_once(':').unwrap().1.to_owned();
    let make_token =
        format!("token --server 127.0.0.1:9 --user-id 1 --server-key {} --token-key", keys.public);
    for secret in [server, token_key, bare, keys.make_token("127.0.0.1:9")] {
        let commands = [
            "serve --key",
            "serve --token-key",
            "config --key",
            "config --token-key",
            "config --config",
            "doctor --key",
            "keygen --show-public",
            "cat 127.0.0.1:9 --token",
            "cat 127.0.0.1:9",
            "load 127.0.0.1:9 --scenario",
            "replay",
            &make_token,
        ];
        let by_flag = commands.map(|command| run(&format!("{command} {secret}"), b""));
        let by_variable = ["TICKWIRE_KEY", "TICKWIRE_TOKEN_KEY"].map(|name| config_with(name, &secret));
        for output in by_flag.into_iter().chain(by_variable) {
            let shown = text([output.stdout, output.stderr].concat());
            assert!(!output.status.success() && !shown.contains(&secret[30..50]), "{shown}");
        }
    }
    let secret_key = text(std::fs::read(&keys.server).unwrap());
    let output = run(&format!("cat 127.0.0.1:9 --server-key {secret_key}"), b"");
    assert!(!text(output.stderr).contains(&secret_key[30..50]));
}

#[test]
fn the_ignore_files_cover_the_keys_and_tokens_that_the_manual_makes() {
    let (git, docker) = (include_str!("../../../.gitignore"), include_str!("../../../.dockerignore"));
    for pattern in ["*.key", "*.token"] {
        assert!(git.lines().any(|line| line == pattern), "{pattern}");
        assert!(docker.lines().any(|line| line.strip_prefix("**/") == Some(pattern)), "{pattern}");
    }
}

#[test]
fn a_token_is_good_once_among_servers_that_share_their_keys() {
    let keys = Keys::new("once");
    let [mut first, second] = [(); 2].map(|()| Daemon::spawn(keys.serve()));
    let token = scratch("once.token", keys.make_token(&first.address));
    let through = |address: &str| format!("cat {address} --linger 50ms --token {token}");
    succeed(&through(&first.address), b"");
    fail(&through(&second.address), b"", 1, "for another server");
    first.terminate();
    let restarted = Daemon::spawn_at(keys.serve(), &first.address);
    fail(&through(&restarted.address), b"", 1, "before the server started");
}

#[test]
fn a_server_behind_a_port_mapping_needs_no_setting() {
    let keys = Keys::new("mapped");
    let mut serve = keys.serve();
    serve.args(["--shards", "2"]);
    let server = Daemon::spawn(serve);
    let mapping = Daemon::start(&format!("relay {}", server.address));
    for _ in 0..4 {
        let token = scratch("mapped.token", keys.make_token(&mapping.address));
        let with_token = format!("cat {} --linger 50ms --token {token}", mapping.address);
        succeed(&with_token, b"");
        fail(&with_token, b"", 1, "already been used");
    }
}

#[test]
fn keygen_leaves_no_file_when_it_cannot_write_the_whole_key() {
    let folder = scratch("full-disk", "");
    std::fs::remove_file(&folder).and_then(|()| std::fs::create_dir(&folder)).unwrap();
    let script =
        format!("trap '' XFSZ; ulimit -f 0; exec {} keygen {folder}/a.key", env!("CARGO_BIN_EXE_tickwire"));
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    assert_eq!((output.status.code(), std::fs::read_dir(&folder).unwrap().count()), (Some(1), 0));
}
