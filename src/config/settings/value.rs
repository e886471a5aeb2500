//! The kinds of value that a setting can have, as text and back.

use std::time::Duration;

use super::quoting::quote;
use super::units::{parse_byte_rate, parse_duration, parse_integer, parse_size};
use crate::base::Protocol;
use crate::config::Limit;
use crate::config::Resend;
use crate::config::{IoBackend, Pinning};
use crate::security::{Cipher, Security};

pub(super) trait Value: Sized {
    /// The error describes the values that are accepted.
    fn parse(text: &str) -> Result<Self, String>;
    fn to_toml(&self) -> String;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                let number = parse_integer(text).ok_or("expected a whole number such as 5000")?;
                number.try_into().map_err(|_| format!("expected a number from {} to {}", Self::MIN, Self::MAX))
            }

            /// TOML's integers end at 2^63, so a larger one is written as a string.
            fn to_toml(&self) -> String {
                if *self as i128 > i64::MAX.into() { quote(self) } else { self.to_string() }
            }
        }
    )+};
}

integers!(i8, u8, u16, u32, u64, usize);

macro_rules! words {
    ($type:ident: $($word:literal => $variant:ident),+) => {
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                match &*text.to_ascii_lowercase().replace('_', "-") {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected {}", [$($word),+].join(" or "))),
                }
            }

            fn to_toml(&self) -> String {
                quote(match self { $(Self::$variant => $word,)+ })
            }
        }
    };
}

words!(Security: "encrypted" => Encrypted, "checksum" => Checksum);
words!(Protocol: "native" => Native, "raknet" => RakNet, "radon" => Radon);
words!(Cipher: "aes-gcm" => AesGcm, "chacha-poly" => ChaChaPoly);
words!(IoBackend: "auto" => Auto, "uring" => Uring, "mmsg" => Mmsg, "xdp" => Xdp, "std" => Std);

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn to_toml(&self) -> String {
        super::quote(self)
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err("expected true or false".to_owned()),
        }
    }

    fn to_toml(&self) -> String {
        self.to_string()
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(parse_duration(text)?)
    }

    fn to_toml(&self) -> String {
        quote(humantime::format_duration(*self))
    }
}

/// A number of bytes.
#[derive(Clone, Copy)]
pub(super) struct Size(pub usize);

impl Value for Size {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(parse_size(text)?))
    }

    /// Uses a unit only if it divides the size exactly, so that the size reads back the same.
    fn to_toml(&self) -> String {
        let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
        match units.into_iter().find(|&(_, scale)| self.0 >= scale && self.0.is_multiple_of(scale)) {
            Some((unit, scale)) => quote(format_args!("{}{unit}", self.0 / scale)),
            None => self.0.to_string(),
        }
    }
}

/// Bytes per second.
pub(super) struct ByteRate(pub u64);

impl Value for ByteRate {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(parse_byte_rate(text)? as u64))
    }

    fn to_toml(&self) -> String {
        Size(self.0 as usize).to_toml()
    }
}

/// Arbitrary bytes, percent-encoded as in a URL: `%00` is a zero byte.
pub(super) struct Bytes(pub Vec<u8>);

impl Value for Bytes {
    fn parse(text: &str) -> Result<Self, String> {
        let mut parts = text.split('%').map(str::as_bytes);
        let mut bytes = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let byte =
                part.get(..2).and_then(|digits| data_encoding::HEXUPPER_PERMISSIVE.decode(digits).ok());
            bytes.extend(
                byte.ok_or("expected two hexadecimal digits after each %; write %25 for the sign itself")?
                    .iter()
                    .chain(&part[2..]),
            );
        }
        Ok(Self(bytes))
    }

    fn to_toml(&self) -> String {
        let percent_encode = |&byte: &u8| {
            if byte.is_ascii_graphic() && !br#"%"\"#.contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        quote(self.0.iter().map(percent_encode).collect::<String>())
    }
}

/// `None` leaves the choice to Tickwire.
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            Ok(None)
        } else {
            T::parse(text).map(Some).map_err(|problem| problem + ", or auto")
        }
    }

    fn to_toml(&self) -> String {
        self.as_ref().map_or_else(|| quote("auto"), T::to_toml)
    }
}

impl Limit {
    pub(super) fn chosen(self) -> Option<u32> {
        if let Self::Chosen(limit) = self { Some(limit) } else { None }
    }
}

impl Value for Pinning {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "auto" => Ok(Self::Auto),
            "off" => Ok(Self::Off),
            list => list
                .split(',')
                .map(|core| core.trim().parse())
                .collect::<Result<_, _>>()
                .map(Self::Cores)
                .map_err(|_| "expected auto, off, or a list of cores such as 2,3".to_owned()),
        }
    }

    fn to_toml(&self) -> String {
        match self {
            Self::Auto => quote("auto"),
            Self::Off => quote("off"),
            Self::Cores(cores) => format!("{cores:?}"),
        }
    }
}

impl Value for Resend {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase().replace('_', "-");
        match (&*text, text.strip_prefix("every-tick:").and_then(|bytes| bytes.trim().parse().ok())) {
            ("adaptive", _) => Ok(Self::Adaptive),
            ("on-loss", _) => Ok(Self::OnLoss),
            (_, Some(max_bytes)) => Ok(Self::EveryTick { max_bytes }),
            _ => Err("expected adaptive, on-loss, or every-tick:BYTES".to_owned()),
        }
    }

    fn to_toml(&self) -> String {
        match self {
            Self::Adaptive => quote("adaptive"),
            Self::OnLoss => quote("on-loss"),
            Self::EveryTick { max_bytes } => quote(format_args!("every-tick:{max_bytes}")),
        }
    }
}
