//! `tickwire decrypt` and `tickwire dissector`, which together show a capture's frames in Wireshark.
//!
//! Wireshark gives Lua no ciphers before 4.6, so the capture is decrypted first, and the dissector reads the result.

mod capture;
mod udp;

use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use pcap_file::DataLink;
use tickwire::settings::read_text_up_to;
use tickwire::{Decrypted, Decryptor, escaped};

use crate::error::usage;
use crate::stdout::say;

/// Over a million connections.
const MAX_KEY_LOG_MEBIBYTES: u32 = 256;

#[derive(clap::Args)]
pub struct Args {
    /// A pcap or pcapng file, as tcpdump and Wireshark write
    capture: PathBuf,
    /// The file that either end wrote with the setting key_log
    #[arg(long, value_name = "FILE")]
    key_log: PathBuf,
    /// A new file for the decrypted capture [default: the capture's name with -decrypted]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn print_dissector() -> anyhow::Result<()> {
    Ok(say(include_str!("tickwire.lua").trim_end())?)
}

fn default_output(capture: &Path) -> PathBuf {
    let mut name = capture.file_stem().unwrap_or_default().to_owned();
    name.push("-decrypted.");
    name.push(capture.extension().unwrap_or("pcap".as_ref()));
    capture.with_file_name(name)
}

pub fn decrypt(args: &Args) -> anyhow::Result<()> {
    let unusable =
        |path: &Path, problem: &dyn std::fmt::Display| usage(format_args!("{}: {problem:#}", path.display()));
    let keys = read_text_up_to(&args.key_log, MAX_KEY_LOG_MEBIBYTES)?;
    let mut decryptor = Decryptor::new(&keys).map_err(|problem| unusable(&args.key_log, &problem))?;
    if decryptor.connections() == 0 {
        return Err(unusable(&args.key_log, &"it has no Tickwire keys"));
    }
    let input = File::open(&args.capture).map_err(|cause| unusable(&args.capture, &cause))?;
    let path = args.output.clone().unwrap_or_else(|| default_output(&args.capture));
    if path.exists() {
        return Err(unusable(&path, &"it exists; remove it, or give another --output"));
    }
    // It will hold tokens and the players' messages. It gets its name only once it is whole.
    let folder = path.parent().unwrap_or(Path::new("."));
    let output = tempfile::Builder::new()
        .prefix(".tickwire-")
        .permissions(Permissions::from_mode(0o600))
        .tempfile_in(folder);
    let mut output = BufWriter::new(output.map_err(|cause| unusable(&path, &cause))?);
    let (mut opened, mut without_key) = (0, 0);
    let change = |link: DataLink, frame: &mut [u8]| match udp::find(link, frame)
        .map(|(from, to, payload)| decryptor.decrypt(from, to, payload))
    {
        Some(Decrypted::Packets(count)) => opened += count,
        Some(Decrypted::NoKey) => without_key += 1,
        _ => {}
    };
    capture::rewrite(input, &mut output, change).map_err(|problem| unusable(&args.capture, &problem))?;
    if opened == 0 {
        bail!(
            "nothing was decrypted; {without_key} datagram(s) look sealed, but are cut short or of connections that the key log lacks"
        );
    }
    output.flush()?;
    output
        .into_inner()?
        .persist_noclobber(&path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(say(format_args!(
        "{}: {opened} packets decrypted, {without_key} datagram(s) without a key",
        escaped(path.display())
    ))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_captures, |bytes: &[u8]| {
        let clear = |link, frame: &mut [u8]| _ = udp::find(link, frame).map(|(.., payload)| payload.fill(0));
        let mut output = Vec::new();
        if capture::rewrite(bytes, &mut output, clear).is_ok() {
            capture::rewrite(&output[..], std::io::sink(), clear).unwrap();
        }
    });
}
