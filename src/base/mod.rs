//! What every other layer uses: errors, the console, the wording of numbers, and seeded random numbers.

pub(crate) mod console;
pub(crate) mod error;
pub(crate) mod seed;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod text;
pub(crate) mod textfile;
pub(crate) mod values;
