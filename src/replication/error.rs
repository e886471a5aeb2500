//! What can go wrong in replication.

use crate::bits;

/// Why a call has failed. It has changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kind of entity or an option cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The server, or the process that saved a world, has other kinds or fields. It names the first.
    #[error("the schemas differ: {0}")]
    SchemaMismatch(String),
    /// The bytes are not an update, or not what was saved. A client should close the connection.
    #[error("the replicated data is malformed")]
    Malformed,
    /// An update is not newer than the last one. Tickwire's own transport never delivers such a one.
    #[error("an update has come out of order")]
    OutOfOrder,
    /// The id is not that of a living entity.
    #[error("there is no such entity")]
    NoSuchEntity,
    /// The type is not in the schema, or not the entity's kind.
    #[error("`{0}` is not the right kind of entity")]
    WrongKind(String),
    /// A field has a value that its description does not allow.
    #[error("`{kind}.{field}` cannot be packed: {cause}")]
    #[non_exhaustive]
    Value {
        /// The kind's name.
        kind: String,
        /// The field's name.
        field: String,
        /// What is wrong with it.
        cause: bits::Error,
    },
    /// The world has `max_entities`.
    #[error("the world is full; raise `max_entities`")]
    Full,
    /// The entity is in eight groups.
    #[error("an entity can be in eight groups at most")]
    TooManyGroups,
    /// The world has been changed since its last [`commit`](super::World::commit).
    #[error("the world must be committed first")]
    Uncommitted,
}

impl Error {
    #[cold]
    pub(super) fn value(kind: &str, field: &str, cause: bits::Error) -> Self {
        Self::Value { kind: kind.to_owned(), field: field.to_owned(), cause }
    }
}

/// Only reading can fail in this way: what is written has been checked, and has room.
impl From<bits::Error> for Error {
    fn from(_: bits::Error) -> Self {
        Self::Malformed
    }
}

pub(super) fn well_formed(holds: bool) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Malformed) }
}
