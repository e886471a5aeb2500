//! Copies a capture in its own format, and has each frame changed on the way.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::Context;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapReader, PcapWriter};
use pcap_file::pcapng::{Block, PcapNgReader, PcapNgWriter};

const PCAPNG_MAGIC: [u8; 4] = [0x0A, 0x0D, 0x0D, 0x0A];
const NOT_A_CAPTURE: &str = "it is not a pcap or pcapng file; if it is compressed, unpack it";

pub fn rewrite(
    input: impl Read,
    output: impl Write,
    change: impl FnMut(DataLink, &mut [u8]),
) -> anyhow::Result<()> {
    let mut input = BufReader::new(input);
    match input.fill_buf()?.starts_with(&PCAPNG_MAGIC) {
        true => rewrite_pcapng(input, output, change),
        false => rewrite_pcap(input, output, change),
    }
}

/// A capture whose writer was killed ends in mid-frame, and what is before that is still good.
fn until_damaged<T>(next: Option<Result<T, impl std::fmt::Display>>) -> Option<T> {
    next?
        .inspect_err(|problem| {
            tracing::warn!("the capture is read only up to where it is cut short or damaged: {problem}")
        })
        .ok()
}

fn rewrite_pcap(
    input: impl Read,
    output: impl Write,
    mut change: impl FnMut(DataLink, &mut [u8]),
) -> anyhow::Result<()> {
    let mut reader = PcapReader::new(input).ok().context(NOT_A_CAPTURE)?;
    let (link, mut writer) = (reader.header().datalink, PcapWriter::with_header(output, reader.header())?);
    while let Some(mut packet) = until_damaged(reader.next_raw_packet()) {
        change(link, packet.data.to_mut());
        writer.write_raw_packet(&packet)?;
    }
    Ok(())
}

fn rewrite_pcapng(
    input: impl Read,
    output: impl Write,
    mut change: impl FnMut(DataLink, &mut [u8]),
) -> anyhow::Result<()> {
    let mut reader = PcapNgReader::new(input).ok().context(NOT_A_CAPTURE)?;
    let mut writer = PcapNgWriter::with_section_header(output, reader.section().clone())?;
    while let Some((mut block, _)) = until_damaged(reader.next_block()) {
        let frame = match &mut block {
            Block::EnhancedPacket(packet) => Some((packet.interface_id as usize, &mut packet.data)),
            Block::SimplePacket(packet) => Some((0, &mut packet.data)),
            _ => None,
        };
        if let Some((interface, data)) = frame
            && let Some(interface) = writer.interfaces().get(interface)
        {
            change(interface.linktype, data.to_mut());
        }
        writer.write_block(&block)?;
    }
    Ok(())
}
