//! `load --bot`, with bots that are compiled here.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::process::Command;

use support::town::{FOLDER, Fault, LiveTown};
use support::{Daemon, fail, outcome, run, scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// `None` without that compiler, which CI must have.
fn compile(compiler: &str, source: &str, name: &str) -> Option<String> {
    let (library, standard) = (scratch(name, ""), if compiler == "cc" { "-std=c11" } else { "-std=c++17" });
    let flags =
        [standard, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC", "-fvisibility=hidden"];
    let includes =
        [format!("-I{ROOT}/../load/include"), format!("-include{ROOT}/../capi/include/tickwire.h")];
    let compiled = Command::new(compiler).args(flags).args(includes).args([source, "-o", &library]).status();
    assert!(
        compiled.as_ref().map_or(std::env::var_os("CI").is_none(), |status| status.success()),
        "{compiled:?}"
    );
    compiled.ok().map(|_| library)
}

fn groups(name: &str, groups: &str) -> String {
    scratch(
        &format!("{name}.toml"),
        format!("clients = 4\nstage = [{{ duration = '2s', clients = 4 }}]\n{groups}"),
    )
}

#[test]
fn a_c_bot_has_every_call_and_a_wrong_argument_ends_the_test() {
    let Some(bot) = compile("cc", &format!("{ROOT}/tests/bot_contract.c"), "contract.so") else { return };
    let server = Daemon::start("serve --max-connections 64");
    let load = format!("load {} --bot {bot}", server.address);
    let output = run(&format!("{load} --clients 3 --duration 2s"), b"");
    let [text, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.code() == Some(1) && text.contains(r"3 of 3 `refusal` failed: 3 no \u{1b}[2J"),
        "{text}"
    );
    assert_eq!(log.matches("destroyed").count(), 3, "{log}");

    let file = groups(
        "mixed",
        "group = [{ name = 'stayer' }, { name = 'leaver' }, { name = 'own', stream = [{ rate = 5 }] }]",
    );
    let report = outcome(&format!("{load} --scenario {file} --clients 3")).1;
    let (stayer, groups) = (&report["groups"]["stayer"], &report["groups"]);
    let counts = ["echo", "silence", "noticed"].map(|name| &stayer["operations"][name]["count"]);
    assert!(counts == [1; 3] && stayer["operations"]["silence"]["timed_out"] == 1, "{stayer}");
    assert_eq!([&stayer["expected"], &stayer["received"], &stayer["unsolicited"]], [1, 1, 0]);
    assert!(
        groups["leaver"]["connections"].as_u64() > Some(1) && groups["own"]["operations"]["echo"].is_null()
    );

    let mistakes = [
        ("mode", "`send` with a mode"),
        ("channel", "a channel above 31"),
        ("data", "null data"),
        ("name", "`start` with a null"),
        ("answered", "from `message`"),
        ("hello", "limit of 128"),
        ("size", "cannot be sent"),
    ];
    for (name, problem) in mistakes {
        fail(
            &format!("{load} --scenario {}", self::groups(name, &format!("group = [{{ name = '{name}' }}]"))),
            b"",
            2,
            problem,
        );
    }
    fail(
        &format!("{load} --scenario {}", self::groups("exit", "group = [{ name = 'exit' }]")),
        b"",
        1,
        "a bot ended the process",
    );
    fail(&format!("{load} --scenario tick"), b"", 2, "no preset");
    fail(
        &format!("{load} --scenario {}", self::groups("busy", "group = [{ stream = [{ rate = 1 }] }]")),
        b"",
        2,
        "no group runs",
    );
    fail(&format!("{load} --report {bot}"), b"", 2, "is an input");
}

#[test]
fn what_is_no_bot_is_refused() {
    let sources = [
        ("int other;", "tickwire_bot_main"),
        ("void *tickwire_bot_main(void);", "tickwire_bot_main"),
        (
            "#include <tickwire_bot.h>\nconst tickwire_bot *tickwire_bot_main(void) { static tickwire_bot bot; return &bot; }",
            "`size`",
        ),
        (
            "#include <tickwire_bot.h>\nvoid absent(void);\nconst tickwire_bot *tickwire_bot_main(void) { absent(); return 0; }",
            "absent",
        ),
    ];
    for (source, problem) in sources {
        let Some(bot) = compile("cc", &scratch("wrong.c", source), "wrong.so") else { return };
        fail(&format!("load 127.0.0.1:9 --bot {bot}"), b"", 2, problem);
    }
    // A bare name is a file here, and not a library of the system's.
    fail("load 127.0.0.1:9 --bot libc.so.6", b"", 2, "No such file");
}

#[test]
fn the_manuals_cpp_bot_plays_in_the_town_and_its_gate_stops_a_broken_one() {
    let Some(bot) = compile("c++", &format!("{FOLDER}/player.cpp"), "player.so") else { return };
    let crowd = std::fs::read_to_string(format!("{FOLDER}/crowd.toml")).unwrap();
    let file = scratch("crowd.toml", crowd.replace("\"5s\"", "\"1ms\"").replace("\"10s\"", "\"3s\""));
    let town = LiveTown::start(Fault::LoginsLost);
    let (status, report) =
        outcome(&format!("load {} --scenario {file} --bot {bot} --clients 8", town.address));
    let operations = &report["operations"];
    assert!(status == Some(3) && report["failures"].to_string().contains("in `login`"), "{report}");
    assert_eq!([&operations["login"]["count"], &operations["login"]["timed_out"]], [8, 2]);
    assert!(operations["move"]["count"].as_u64() > operations["move"]["failed"].as_u64(), "{operations}");
}
