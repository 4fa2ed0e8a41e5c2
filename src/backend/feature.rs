//! Kinds of layout and of work that reach a backend only if it opts in.

use super::Spec;
use crate::base::error::{Error, Result};
use crate::base::text::named_enum;
use crate::data::{Codec, Field};

named_enum! {
    /// Something that a backend written for release 1 cannot see. A case that needs one is `unsupported`,
    /// unless the backend [accepts](super::ArrayBackend::accepts) it.
    #[non_exhaustive]
    pub enum Feature as "feature" {
        /// [`Spec::filter`] may name a filter.
        Filters = "filters",
        /// [`Spec::is_contiguous`] may be true.
        Contiguous = "contiguous",
        /// Chunks may split the rows of further fields, where those have the first field's shape.
        SplitFields = "split-fields",
        /// The store may be written through [`ArrayBackend::extend`](super::ArrayBackend::extend).
        Appends = "appends",
        /// A bytes field may be [text](crate::Field::is_text).
        Text = "text",
        /// A bytes field may be [ragged arrays](crate::Field::ragged).
        Ragged = "ragged",
        /// [`Spec::codec`] may be [`Codec::Snappy`].
        Snappy = "snappy",
    }
}

impl Feature {
    fn in_words(self) -> &'static str {
        match self {
            Self::Filters => "takes no --filter",
            Self::Contiguous => "has no contiguous layout",
            Self::SplitFields => "cannot split the rows of several fields",
            Self::Appends => "cannot add rows to a store that was closed",
            Self::Text => "cannot hold a field of text",
            Self::Ragged => "cannot hold arrays that vary in length",
            Self::Snappy => "has no snappy",
        }
    }
}

impl Spec {
    /// The features that this store needs.
    pub(crate) fn features(&self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(|feature| match feature {
            Feature::Filters => !self.filter.is_none(),
            Feature::Contiguous => self.contiguous,
            Feature::SplitFields => {
                (self.splits_rows() || self.splits_shards())
                    && self.fields.iter().filter(|field| self.is_split_alike(field)).count() > 1
            }
            Feature::Appends => self.grows,
            Feature::Text => self.fields.iter().any(Field::is_text),
            Feature::Ragged => self.fields.iter().any(|field| field.ragged().is_some()),
            Feature::Snappy => self.codec == Codec::Snappy,
        })
    }

    /// Refuses a store that needs a feature which `accepts` does not, or that no backend could make.
    pub(crate) fn check_features(&self, accepts: impl Fn(Feature) -> bool) -> Result<()> {
        if let Some(missing) = self.features().find(|&feature| !accepts(feature)) {
            return Err(Error::unsupported(format!("it {}", missing.in_words())));
        }
        let (field, is_coded) = (self.chunked(), !self.is_plain() || self.shard.is_some());
        super::refuse(self.contiguous && is_coded, || "a contiguous array has no codec, filter or shards".into())?;
        super::refuse(self.filter.for_field(field) != self.filter, || match field.dtype() {
            Some(_) => format!("delta is lossless only for integers, and not for {field}"),
            None => format!("a filter needs elements, and {field} has none"),
        })
    }
}
