//! A Rust bot that logs in to `town_server`, as a program with all the flags of `tickwire load`.
//!
//! `cargo run --release --example town_bots -- 127.0.0.1:7777 --clients 500 --threshold 'login.p99<500ms'`

use std::process::ExitCode;
use std::time::Duration;

use tickwire::{Config, Message, Mode};
use tickwire_examples::town::LOGIN;
use tickwire_load::{Bot, Context, Group, Operation};

#[derive(Default)]
struct Player {
    login: Option<Operation>,
}

impl Bot for Player {
    fn wake(&mut self, cx: &mut Context) {
        self.login = Some(cx.start("login", Duration::from_secs(5)));
        cx.send(Mode::ReliableOrdered, &[&[LOGIN], format!("player{}", cx.client()).as_bytes()].concat());
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        cx.count_unsolicited(message);
        match (self.login.take(), message.bytes().first()) {
            (Some(login), Some(&LOGIN)) => _ = cx.end(login),
            (Some(login), _) => cx.fail(login, "the name is taken"),
            (None, _) => {}
        }
    }
}

fn main() -> ExitCode {
    let players = Group::new("players", Player::default).hello(|_| b"town/1".to_vec());
    tickwire_cli::load(Config::default(), [players])
}
