//! Adding a batch of rows at a time, with the store closed and opened again in between, as a running model or
//! instrument does. It makes no requests.

use super::{AccessPattern, Draw, Sampling, Traits};
use crate::base::error::Result;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Append;

impl AccessPattern for Append {
    fn traits(&self) -> Traits {
        Traits { takes_read_batch: false, ..Traits::USUAL }
    }

    fn draw(&self, _: &mut Sampling) -> Result<Vec<Draw>> {
        Ok(vec![Draw::default()])
    }
}
