//! A bundle is a run of small messages for one stream, each after a byte that gives its length.
//! It is queued, numbered and acknowledged as one message, which spreads that cost over the run.

use std::num::NonZeroU16;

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

/// What a bundle holds.
pub(crate) struct BundleInfo {
    pub members: NonZeroU16,
    pub longest: usize,
}

/// `None` unless these bytes are a bundle.
#[inline]
pub(crate) fn inspect(bytes: &[u8]) -> Option<BundleInfo> {
    let mut members = Members(Some(bytes).filter(|bytes| bytes.len() <= MAX_BUNDLE)?);
    let (count, longest) =
        members.by_ref().fold((0, 0), |(count, longest), member| (count + 1, member.len().max(longest)));
    members.0.is_empty().then_some(BundleInfo { members: NonZeroU16::new(count)?, longest })
}
