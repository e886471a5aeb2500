//! Small messages that follow each other on one stream travel as one, each after a byte that
//! gives its length. All that is done for a message is then done once for the lot.

/// The longest message in a bundle.
pub(crate) const MAX_MEMBER: usize = u8::MAX as usize;
pub(crate) const MAX_BUNDLE: usize = 2048;
/// A bundle of this size fits the smallest datagram, so it is never split, and three fit the usual one.
pub(crate) const SMALL_BUNDLE: usize = 472;

/// The messages of a bundle. It ends early at one that is cut short.
#[derive(Default)]
pub(crate) struct Members<'a>(pub &'a [u8]);

impl<'a> Iterator for Members<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (&len, rest) = self.0.split_first()?;
        let (member, rest) = rest.split_at_checked(len.into())?;
        self.0 = rest;
        Some(member)
    }
}

/// The length of the longest message, if these bytes are a bundle.
pub(crate) fn longest_member(bytes: &[u8]) -> Option<usize> {
    let mut members = Members(bytes);
    members.by_ref().map(<[u8]>::len).max().filter(|_| members.0.is_empty() && bytes.len() <= MAX_BUNDLE)
}
