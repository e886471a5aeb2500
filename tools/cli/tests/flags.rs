//! The committed list of commands and flags is what `--help` shows. `UPDATE_API=1` rewrites it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

fn help(command: &str) -> String {
    String::from_utf8(support::succeed(&format!("{command} -h"), b"")).unwrap()
}

#[test]
fn the_commands_and_flags_are_as_listed() {
    let (overview, mut found) = (help(""), String::new());
    let commands = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|&command| command != "help") {
        for flag in help(command)
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(|word| word.starts_with("--"))
        {
            found += &format!("{command} {flag}\n");
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flags.txt");
    if std::env::var_os("UPDATE_API").is_some() {
        std::fs::write(path, &found).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), found, "scripts rely on every flag that is listed");
}
