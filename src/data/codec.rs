//! The compression that a case asks for.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::base::error::{Error, Result};
use crate::base::text;

/// A compressor and its level. Blosc shuffles bytes by the element's size, unless a filter has it shuffle bits.
///
/// It prints, parses and serialises as on the command line: `zstd:3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
#[non_exhaustive]
pub enum Codec {
    /// No compression.
    #[default]
    None,
    /// Zstandard, at a level from 1 to 22.
    Zstd(u8),
    /// LZ4 in its fast mode.
    Lz4,
    /// Deflate, at a level from 1 to 9.
    Gzip(u8),
    /// Zstandard inside Blosc, at a Blosc level from 1 to 9.
    BloscZstd(u8),
    /// LZ4 inside Blosc, at a Blosc level from 1 to 9.
    BloscLz4(u8),
    /// Snappy, which most Parquet files have. Only a backend that [declares](crate::Capabilities::codecs) it sees it.
    Snappy,
    /// pcodec, for numbers of 16 bits or more, at a level from 0 to 12. As with Snappy, a backend has to declare it.
    Pcodec(u8),
}

impl Codec {
    /// Every codec, at its default level.
    pub(crate) const ALL: [Self; 8] = [
        Self::None,
        Self::Zstd(3),
        Self::Lz4,
        Self::Gzip(6),
        Self::BloscZstd(3),
        Self::BloscLz4(5),
        Self::Snappy,
        Self::Pcodec(8),
    ];

    pub(crate) fn family(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zstd(_) => "zstd",
            Self::Lz4 => "lz4",
            Self::Gzip(_) => "gzip",
            Self::BloscZstd(_) => "blosc-zstd",
            Self::BloscLz4(_) => "blosc-lz4",
            Self::Snappy => "snappy",
            Self::Pcodec(_) => "pcodec",
        }
    }

    pub(crate) fn is_blosc(self) -> bool {
        matches!(self, Self::BloscZstd(_) | Self::BloscLz4(_))
    }

    pub(crate) fn is_pcodec(self) -> bool {
        matches!(self, Self::Pcodec(_))
    }

    fn level_mut(&mut self) -> Option<(&mut u8, RangeInclusive<u8>)> {
        match self {
            Self::None | Self::Lz4 | Self::Snappy => None,
            Self::Zstd(level) => Some((level, 1..=22)),
            Self::Pcodec(level) => Some((level, 0..=12)),
            Self::Gzip(level) | Self::BloscZstd(level) | Self::BloscLz4(level) => Some((level, 1..=9)),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // These are usually written without their levels.
            Self::None | Self::Lz4 | Self::Snappy | Self::BloscLz4(5) | Self::Pcodec(8) => f.write_str(self.family()),
            Self::Zstd(level)
            | Self::Gzip(level)
            | Self::BloscZstd(level)
            | Self::BloscLz4(level)
            | Self::Pcodec(level) => {
                write!(f, "{}:{level}", self.family())
            }
        }
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let (family, level) = word.split_once(':').map_or((word, None), |(family, level)| (family, Some(level)));
        let mut codec = Self::ALL
            .into_iter()
            .find(|codec| codec.family() == family)
            .ok_or_else(|| text::unknown("codec", family, &Self::ALL.map(Self::family)))?;
        if let Some(level) = level {
            let (slot, valid) = codec.level_mut().ok_or_else(|| Error::invalid(format!("{family} takes no level")))?;
            *slot = level.parse().ok().filter(|level| valid.contains(level)).ok_or_else(|| {
                Error::invalid(format!(
                    "{family} takes a level from {} to {}, not '{level}'",
                    valid.start(),
                    valid.end()
                ))
            })?;
        }
        Ok(codec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_round_trip_and_levels_are_checked() {
        for word in
            ["none", "zstd:19", "lz4", "gzip:6", "blosc-zstd:3", "blosc-lz4", "blosc-lz4:9", "pcodec", "pcodec:0"]
        {
            assert_eq!(word.parse::<Codec>().unwrap().to_string(), word);
        }
        assert_eq!("zstd".parse::<Codec>().unwrap(), Codec::Zstd(3));
        for word in ["zstd:23", "zstd:", "gzip:0", "lz4:1", "none:1", "zsdt"] {
            assert!(word.parse::<Codec>().is_err(), "{word}");
        }
    }
}
