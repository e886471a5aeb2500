//! Settings.

use std::ffi::c_char;

use engine::settings::Settings;
use engine::{Config, TokenKey};

use crate::pointers::{create, destroy, exclusive, parsed, text};
use crate::status::{Outcome, TICKWIRE_ERROR_CONFIG, failure, guard, in_c_terms, tickwire_status};

/// The settings of a server or a client. A host copies them as it starts.
pub struct tickwire_config {
    settings: Settings,
    base: Config,
    /// `Some` once any key has been given, even a bad one, so that a bad key never leaves the server
    /// open.
    token_keys: Option<Vec<TokenKey>>,
    has_bad_server_key: bool,
}

impl tickwire_config {
    /// Builds the engine's configuration. A null pointer gives the defaults.
    pub(crate) unsafe fn build(config: *const Self) -> Outcome<Config> {
        let Some(Self { settings, base, token_keys, has_bad_server_key }) = config.as_ref() else {
            return Ok(Config::default());
        };
        if *has_bad_server_key || token_keys.as_ref().is_some_and(Vec::is_empty) {
            return Err(failure(
                TICKWIRE_ERROR_CONFIG,
                "a server key or token key was refused; give a good one",
            ));
        }
        let mut base = base.clone();
        if let Some(keys) = token_keys {
            base = base.require_tokens(keys.clone());
        }
        let mut settings = settings.clone();
        // Only the `tickwire` command reads these. Silently ignoring one from the environment would
        // leave a server unprotected.
        for name in ["key", "token_key", "block"] {
            if !settings.take_list::<String>(name)?.is_empty() {
                let function = in_c_terms(format_args!("`{name}`"));
                let problem = format_args!("only the tickwire command takes \"{name}\"; call {function}");
                return Err(failure(TICKWIRE_ERROR_CONFIG, problem));
            }
        }
        if let Some(address) = settings.take("public_address")? {
            base = base.public_address(address);
        }
        Ok(settings.apply(base)?)
    }
}

/// Creates a configuration with the default settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_create(out: *mut *mut tickwire_config) -> tickwire_status {
    let (settings, base) = (Settings::default(), Config::default());
    guard(|| {
        create(out, || Ok(tickwire_config { settings, base, token_keys: None, has_bad_server_key: false }))
    })
}

/// Frees a configuration. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_destroy(config: *mut tickwire_config) {
    destroy(config);
}

/// Sets one of the engine settings that `tickwire config` lists, or "public_address": "max_connections"
/// to "5000", "pinning" (the shards' cores) to "2,3", "channel.1.priority" to "1". A wrong name or
/// value is reported when a host starts, or by `tickwire_config_check`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_set(
    config: *mut tickwire_config,
    name: *const c_char,
    value: *const c_char,
) -> tickwire_status {
    guard(|| {
        let (config, flag) =
            (exclusive(config, "config")?, format!("--{}={}", text(name, "name")?, text(value, "value")?));
        config.settings = config.settings.clone().flags([flag])?;
        Ok(())
    })
}

/// Reads settings from a TOML file, overriding those set so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_read_file(
    config: *mut tickwire_config,
    path: *const c_char,
) -> tickwire_status {
    guard(|| {
        let config = exclusive(config, "config")?;
        config.settings = config.settings.clone().file(text(path, "path")?)?;
        Ok(())
    })
}

/// Reads the `TICKWIRE_` environment variables, overriding the settings so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_read_environment(config: *mut tickwire_config) -> tickwire_status {
    guard(|| {
        let config = exclusive(config, "config")?;
        config.settings = config.settings.clone().environment();
        Ok(())
    })
}

/// Gives a server its identity: the text of a key file. After an error here, no host starts until a
/// good key is given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_set_server_key(
    config: *mut tickwire_config,
    key: *const c_char,
) -> tickwire_status {
    guard(|| {
        let config = exclusive(config, "config")?;
        let key = parsed(key, "key");
        config.has_bad_server_key = key.is_err();
        config.base = config.base.clone().server_key(key?);
        Ok(())
    })
}

/// Has a server require connect tokens, sealed with this key or with up to three others. After an
/// error here, no host starts unless a good key is given too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_add_token_key(
    config: *mut tickwire_config,
    key: *const c_char,
) -> tickwire_status {
    guard(|| {
        exclusive(config, "config")?.token_keys.get_or_insert_default().push(parsed(key, "key")?);
        Ok(())
    })
}

/// Has a server ask about each client, with `TICKWIRE_EVENT_REQUEST`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_require_approval(
    config: *mut tickwire_config,
    required: bool,
) -> tickwire_status {
    guard(|| {
        let config = exclusive(config, "config")?;
        config.base = config.base.clone().require_approval(required);
        Ok(())
    })
}

/// Gives a server this many game threads, which `tickwire_server_take_workers` hands out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_set_workers(
    config: *mut tickwire_config,
    workers: usize,
) -> tickwire_status {
    guard(|| exclusive(config, "config").map(|config| config.base = config.base.clone().workers(workers)))
}

/// Checks the settings as starting a host would. Null stands for the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_config_check(config: *const tickwire_config) -> tickwire_status {
    guard(|| tickwire_config::build(config).map(drop))
}
