//! A hash of rows that does not depend on how they were cut into batches.

use sha2::{Digest, Sha256};

use super::{Column, Field};

pub(crate) struct Fingerprint(Vec<Sha256>);

impl Fingerprint {
    pub(crate) fn new(fields: &[Field]) -> Self {
        Self(fields.iter().map(|field| Sha256::new_with_prefix(field.to_string())).collect())
    }

    pub(crate) fn add(&mut self, columns: &[Column]) {
        for (hash, column) in self.0.iter_mut().zip(columns) {
            if column.field().dtype().is_some() {
                hash.update(column.bytes());
                continue;
            }
            for row in (0..column.rows()).map(|row| column.row(row)) {
                hash.update((row.len() as u64).to_le_bytes());
                hash.update(row);
            }
        }
    }

    pub(crate) fn finish(self) -> [u8; 32] {
        self.0.into_iter().fold(Sha256::new(), |all, field| all.chain_update(field.finalize())).finalize().into()
    }
}
