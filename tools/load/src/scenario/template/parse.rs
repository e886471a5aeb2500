//! Reads a template or a pattern from its text.

use data_encoding::HEXLOWER_PERMISSIVE;
use tickwire::Channel;
use tickwire::settings::parse_size;

use super::number::Format;
use super::{Field, Pattern, Template};
use crate::limits::{MAX_VARIABLE_LEN, MAX_VARIABLES};
use crate::spelling::suggestion;
use crate::units::in_range;

const KEYWORDS: [&str; 7] = ["client", "counter", "hex", "zeros", "random", "any", "save"];
const LITERAL_BRACE: &str = "write `{{` and `}}` for a brace that is to be sent";

/// The names that a journey's replies have saved so far, in lower case.
#[derive(Clone, Default)]
pub struct VariableNames(Vec<String>);

fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

impl VariableNames {
    fn find(&self, name: &str) -> Result<usize, String> {
        self.0.iter().position(|known| known == name).ok_or_else(|| {
            let known: Vec<&str> = KEYWORDS.into_iter().chain(self.0.iter().map(String::as_str)).collect();
            format!("it is no field, and no earlier reply saves it; {}", suggestion(name, &known))
        })
    }

    fn add(&mut self, name: &str) -> Result<usize, String> {
        let name = name.trim().to_lowercase();
        if KEYWORDS.contains(&&*name) || !is_name(&name) {
            return Err("give it another name, of letters, digits and `_`".to_owned());
        } else if !self.0.contains(&name) {
            self.0.push(name.clone());
        }
        let too_many = || format!("a journey saves at most {MAX_VARIABLES} values");
        self.find(&name).ok().filter(|&index| index < MAX_VARIABLES).ok_or_else(too_many)
    }
}

fn length(text: &str, most: usize) -> Result<usize, String> {
    in_range(parse_size(text).ok(), 0, most).map_err(|problem| problem + ", the count of its bytes")
}

fn integer(text: &str, format: Format) -> Result<i128, String> {
    let text = text.trim();
    let number =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i128::from_str_radix(digits, 16));
    let number = number.map_err(|_| format!("expected a whole number or a field; {LITERAL_BRACE}"))?;
    if format.holds(number) { Ok(number) } else { Err(format!("{number} does not fit that format")) }
}

/// A constant, or a range to draw from.
fn number_field(value: &str, format: Format) -> Result<Field, String> {
    if let Some((least, most)) = value.split_once("..") {
        let bound = |text: &str| {
            i64::try_from(integer(text, format)?).map_err(|_| "a range has 64 bits, with a sign".to_owned())
        };
        let (least, most) = (bound(least)?, bound(most)?);
        return (least <= most)
            .then_some(Field::RandomNumber(least, most, format))
            .ok_or("put the lower number first".into());
    }
    let mut bytes = Vec::new();
    match value.parse::<f64>() {
        _ if format == Format::Decimal => return Err("a number needs a format, as in {1:u8}".to_owned()),
        Ok(number) if format.is_float() => format.write_float(number, &mut bytes),
        _ => format.write(integer(value, format)?, &mut bytes),
    }
    Ok(Field::Bytes(bytes))
}

/// What stands between two braces.
fn field(text: &str, names: &mut VariableNames) -> Result<Field, String> {
    let (head, argument) = text.split_once(':').map_or((text, None), |(head, rest)| (head, Some(rest)));
    let (head, format) = (head.trim().to_lowercase(), || argument.map_or(Ok(Format::Decimal), str::parse));
    let required = |example: &str| argument.ok_or_else(|| format!("write it as in {{{head}:{example}}}"));
    Ok(match &*head {
        "client" => Field::Client(format()?),
        "counter" => Field::Counter(format()?),
        "zeros" => Field::Zeros(length(required("16")?, Channel::MAX_MESSAGE_SIZE)?),
        "random" => Field::RandomBytes(length(required("16")?, Channel::MAX_MESSAGE_SIZE)?),
        "hex" => {
            let digits: String = required("01 ff")?.split_whitespace().collect();
            Field::Bytes(
                HEXLOWER_PERMISSIVE
                    .decode(digits.as_bytes())
                    .map_err(|_| "expected pairs of hexadecimal digits")?,
            )
        }
        "any" => Field::Any {
            len: argument.map(|len| length(len, Channel::MAX_MESSAGE_SIZE)).transpose()?,
            variable: None,
        },
        "save" => {
            let argument = required("session:8")?;
            let (name, len) =
                argument.split_once(':').map_or((argument, None), |(name, len)| (name, Some(len)));
            Field::Any {
                len: len.map(|len| length(len, MAX_VARIABLE_LEN)).transpose()?,
                variable: Some(names.add(name)?),
            }
        }
        name if is_name(name) => match (names.find(name)?, argument) {
            (index, None) => Field::Variable(index),
            _ => return Err("a saved value is sent as it came, so it takes no format".to_owned()),
        },
        value if value.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            number_field(value, format()?)?
        }
        _ => return Err(format!("it is no field; {LITERAL_BRACE}")),
    })
}

/// Joins fixed bytes, so that a field without a length can look for all that follow it.
fn push(fields: &mut Vec<Field>, field: Field) {
    match (fields.last_mut(), field) {
        (_, Field::Bytes(more)) if more.is_empty() => {}
        (Some(Field::Bytes(bytes)), Field::Bytes(more)) => bytes.extend(more),
        (_, field) => fields.push(field),
    }
}

fn fields(mut text: &str, names: &mut VariableNames) -> Result<Vec<Field>, String> {
    let mut fields = Vec::new();
    while let Some(brace) = text.find(['{', '}']) {
        let (plain, rest) = text.split_at(brace);
        push(&mut fields, Field::Bytes(plain.into()));
        let (next, len) = match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            _ if rest.starts_with("{{") || rest.starts_with("}}") => (Field::Bytes(rest[..1].into()), 2),
            Some((inner, _)) => {
                (field(inner, names).map_err(|problem| format!("{{{inner}}}: {problem}"))?, inner.len() + 2)
            }
            None => return Err(format!("a brace has no partner; {LITERAL_BRACE}")),
        };
        push(&mut fields, next);
        text = &rest[len..];
    }
    push(&mut fields, Field::Bytes(text.into()));
    Ok(fields)
}

impl Template {
    pub fn parse(text: &str, names: &VariableNames) -> Result<Self, String> {
        let fields = fields(text, &mut names.clone())?;
        if fields.iter().any(|field| matches!(field, Field::Any { .. })) {
            return Err("`any` and `save` can stand only in a reply".to_owned());
        }
        Ok(Self(fields))
    }
}

impl Pattern {
    /// Adds what it saves to `names`.
    pub fn parse(text: &str, names: &mut VariableNames) -> Result<Self, String> {
        let fields = fields(text, names)?;
        for (index, field) in fields.iter().enumerate() {
            return Err(match (field, fields.get(index + 1)) {
                (Field::RandomBytes(_) | Field::RandomNumber(..), _) => {
                    "a reply cannot be random; skip bytes with {any:4}"
                }
                (Field::Client(format) | Field::Counter(format), _) if format.is_float() => {
                    "a reply's numbers must be whole"
                }
                (Field::Any { len: None, .. }, Some(next)) if !matches!(next, Field::Bytes(_)) => {
                    "a field without a length ends at fixed bytes or with the message; give it a length"
                }
                _ => continue,
            }
            .to_owned());
        }
        Ok(Self(Template(fields)))
    }
}
