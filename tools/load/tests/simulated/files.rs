//! Journeys that cannot be meant as they are written.

use tickwire::Config;

use crate::{SERVER, run_with, scenario};

fn error_of(group: &str, threshold: &str) -> String {
    let test = scenario(1, group).and_then(|scenario| scenario.against(SERVER, Config::default()));
    let outcome = test
        .and_then(|test| run_with(&test.thresholds(&[threshold.parse()?]), Config::default(), |_| vec![]));
    outcome.expect_err(group).to_string()
}

#[test]
fn a_wrong_journey_is_refused_with_its_line_and_the_fix() {
    let deep = format!("step = {}{{ send = 'a' }}{}", "{ step = ".repeat(8), " }".repeat(8));
    let many = format!("step = [{}]", "{ send = 'a' },".repeat(1001));
    let cases = [
        ("step = [{}]", "a step needs"),
        ("step = [{ send = 1 }]", "in quotes"),
        ("step = [{ sned = 'a' }]", "did you mean `send`?"),
        ("step = [{ name = 'a', send = 'a' }]", "`name` needs `expect`"),
        ("step = [{ expect = 'a', mode = 'reliable' }]", "`mode` needs `send`"),
        ("step = [{ name = 'connect', expect = 'a' }]", "the handshake"),
        ("step = [{ send = '{id}', expect = '{save:id}' }]", "no earlier reply saves it"),
        ("step = [{ think = '2s..1s' }]", "shorter time first"),
        ("step = [{ think = '1..2s' }]", "with its unit"),
        ("step = [{ expect = 'a', timeout = '2h' }]", "an hour"),
        ("step = [{ send = 'a', repeat = 'forever' }]", "needs a `think`"),
        ("step = [{ think = '1s', repeat = 'forever' }, { send = 'a' }]", "no client gets here"),
        ("hello = '{zeros:129}'", "at most 128"),
        ("stream = [{ rate = 1, send = 'a', size = 9 }]", "pad it"),
        ("stream = [{ rate = 1, expect = 'a' }]", "`expect` needs `send`"),
        ("stream = [{ rate = 1, send = 'a', reply = 'echo' }]", "expected one of none"),
        ("stream = [{ rate = 1, send = 'a', name = 'a' }]", "can have a name"),
        ("stream = [{ in_flight = 1, send = 'a' }]", "if it is answered"),
        ("stream = [{ rate = 1, send = 'a', expect = 'a', mode = 'unreliable' }]", "{counter} in both"),
        ("stream = [{ rate = 1, send = 'a', expect = '{counter}' }]", "{counter} in both"),
        ("stream = [{ rate = 1, after = 'login' }]", "there are none"),
        ("stream = [{ rate = 1, send = '{id}' }]\nstep = [{ expect = '{save:id}' }]", "needs `after`"),
        ("stream = [{ rate = 1, name = 'a' }]\nstep = [{ name = 'a', expect = '' }]", "has this name"),
        ("journey = 'plyer'\n[[journey]]\nname = 'player'", "did you mean `player`?"),
        (&deep, "8 deep"),
        (&many, "1000 steps"),
    ];
    for (group, problem) in cases {
        let error = error_of(group, "dropped==0");
        assert!(error.starts_with("test.toml:4: ") && error.contains(problem), "{group}: {error}");
    }
}

#[test]
fn what_would_test_nothing_is_refused_before_the_run() {
    let login = "name = 'mobile'\nstep = [{ name = 'login', expect = 'a' }]";
    let cases = [
        (login, "logni.p99<1s", "did you mean `login`?"),
        (login, "login.mobile.p99<1s", "write `mobile.login`"),
        (login, "login.loss<1%", "an operation has"),
        (login, "mobile.count>1", "needs an operation"),
        ("[[journey]]\nname = 'player'", "dropped==0", "no group takes the journey"),
        ("journey = 'a'\nhello = ''\n[[journey]]\nname = 'a'", "dropped==0", "no `hello` of its own"),
        ("step = [{ send = '{zeros:2MiB}' }]", "dropped==0", "the limit of reliable-ordered"),
    ];
    for (group, threshold, problem) in cases {
        assert!(error_of(group, threshold).contains(problem), "{}", error_of(group, threshold));
    }
}
