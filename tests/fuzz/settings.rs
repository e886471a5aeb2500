//! Any text as a configuration file, as flags, and as a link's trace. What is accepted is written and read back the same.

use tickwire::Config;
use tickwire::settings::{Settings, SettingsError};
use tickwire::sim::Trace;

fn check(settings: Result<Settings, SettingsError>) {
    match settings.and_then(|settings| settings.apply(Config::default())) {
        Ok(config) => {
            let (text, _) = (config.to_toml(), config.memory_needed());
            let again = Settings::default().toml("again.toml", &text).unwrap().apply(config).unwrap();
            assert_eq!(again.to_toml(), text);
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

tickwire_fuzz::target!(fuzz_settings, |text: &str| {
    check(Settings::default().toml("game.toml", text));
    check(Settings::default().flags(text.split(' ')));
    assert!(text.parse::<Trace>().into_iter().all(|trace| !trace.duration().is_zero()));
});
