//! Writing all rows, a batch at a time. It makes no requests.

use super::{AccessPattern, Draw, Sampling, Traits};
use crate::base::error::Result;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Write;

impl AccessPattern for Write {
    fn traits(&self) -> Traits {
        Traits { takes_read_batch: false, ..Traits::USUAL }
    }

    fn draw(&self, _: &mut Sampling) -> Result<Vec<Draw>> {
        Ok(vec![Draw::default()])
    }
}
