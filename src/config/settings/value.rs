//! The kinds of value that a setting can have, as text and back.

use std::time::Duration;

use super::units::{parse_byte_rate, parse_duration, parse_size, whole_number};
use crate::base::Protocol;
use crate::config::{IoBackend, Limit, Pinning, Resend};
use crate::security::{Cipher, Security};

pub(super) trait Value: Sized {
    /// The error says what would be right.
    fn parse(text: &str) -> Result<Self, String>;
    fn to_toml(&self) -> String;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                let number = whole_number(text).ok_or("expected a whole number such as 5000")?;
                number.try_into().map_err(|_| format!("expected a number from {} to {}", Self::MIN, Self::MAX))
            }

            /// TOML's own integers end at 2^63.
            fn to_toml(&self) -> String {
                if *self as i128 > i64::MAX.into() { format!("\"{self}\"") } else { self.to_string() }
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
                format!("\"{}\"", match self { $(Self::$variant => $word,)+ })
            }
        }
    };
}

words!(Security: "encrypted" => Encrypted, "checksum" => Checksum);
words!(Protocol: "native" => Native, "raknet" => RakNet, "radon" => Radon);
words!(Cipher: "aes-gcm" => AesGcm, "chacha-poly" => ChaChaPoly);
words!(IoBackend: "auto" => Auto, "uring" => Uring, "mmsg" => Mmsg, "std" => Std);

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
        format!("\"{}\"", humantime::format_duration(*self))
    }
}

/// A number of bytes.
#[derive(Clone, Copy)]
pub(super) struct Size(pub usize);

impl Value for Size {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(parse_size(text)?))
    }

    /// Never rounded, so that it reads back the same.
    fn to_toml(&self) -> String {
        let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
        match units.into_iter().find(|&(_, scale)| self.0 >= scale && self.0.is_multiple_of(scale)) {
            Some((unit, scale)) => format!("\"{}{unit}\"", self.0 / scale),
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

/// Any bytes, as text in which `%` and two hexadecimal digits stand for one.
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
        let spell = |&byte: &u8| {
            if byte.is_ascii_graphic() && !br#"%"\"#.contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        format!("\"{}\"", self.0.iter().map(spell).collect::<String>())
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
        self.as_ref().map_or("\"auto\"".to_owned(), T::to_toml)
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
            Self::Auto => "\"auto\"".to_owned(),
            Self::Off => "\"off\"".to_owned(),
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
            Self::Adaptive => "\"adaptive\"".to_owned(),
            Self::OnLoss => "\"on-loss\"".to_owned(),
            Self::EveryTick { max_bytes } => format!("\"every-tick:{max_bytes}\""),
        }
    }
}
