//! numcodecs' delta filter, which zarrs lacks, as a codec that it can call.

use std::num::NonZeroU64;
use std::sync::{Arc, Once};

use serde_json::Value;
use zarrs::array::codec::api::{
    ArrayCodecTraits, ArrayToArrayCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecRuntimePluginV2,
    CodecRuntimePluginV3, CodecTraits, PartialDecoderCapability, PartialEncoderCapability, RecommendedConcurrency,
    register_codec_v2, register_codec_v3,
};
use zarrs::array::{ArrayBytes, CodecOptions, DataType, FillValue};
use zarrs::metadata::Configuration;
use zarrs::plugin::{PluginCreateError, ZarrVersion};

use crate::data::{Dtype, filter};

/// It holds the configuration, and the size of the integers that this names.
#[derive(Debug)]
struct Delta(Configuration, usize);

zarrs::plugin::impl_extension_aliases!(Delta, v3: "numcodecs.delta", [], v2: "delta", []);

/// Makes the filter known to zarrs, once.
pub(super) fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let is_delta = |name: &str| name.trim_start_matches("numcodecs.") == "delta";
        register_codec_v2(CodecRuntimePluginV2::new(is_delta, |metadata| create(metadata.configuration().clone())));
        register_codec_v3(CodecRuntimePluginV3::new(is_delta, |metadata| {
            create(metadata.configuration().cloned().unwrap_or_default())
        }));
    });
}

fn create(configuration: Configuration) -> Result<Codec, PluginCreateError> {
    let named = |key: &str| {
        let name = configuration.get(key).and_then(Value::as_str)?;
        let is_it = |dtype: &&Dtype| name == dtype.numpy_name() || name == dtype.typestr();
        Some(Dtype::ALL.iter().filter(|dtype| !dtype.is_float()).find(is_it))
    };
    match (named("dtype").flatten(), named("astype")) {
        (Some(dtype), stored) if stored.is_none_or(|stored| stored == Some(dtype)) => {
            Ok(Codec::ArrayToArray(Arc::new(Delta(configuration, dtype.size()))))
        }
        _ => {
            Err(PluginCreateError::Other("the delta filter is read only for little-endian integers of one type".into()))
        }
    }
}

impl Delta {
    fn apply<'a>(&self, bytes: ArrayBytes<'a>, undo: bool) -> Result<ArrayBytes<'a>, CodecError> {
        let mut bytes = bytes.into_fixed()?;
        filter::delta(self.1, bytes.to_mut(), undo);
        Ok(bytes.into())
    }
}

impl CodecTraits for Delta {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        Some(self.0.clone())
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl ArrayCodecTraits for Delta {
    fn recommended_concurrency(&self, _: &[NonZeroU64], _: &DataType) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }
}

impl ArrayToArrayCodecTraits for Delta {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn ArrayToArrayCodecTraits> {
        self
    }

    fn encoded_data_type(&self, decoded: &DataType) -> Result<DataType, CodecError> {
        let fits = decoded.fixed_size() == Some(self.1);
        fits.then(|| decoded.clone()).ok_or_else(|| CodecError::Other("the delta filter has another dtype".into()))
    }

    fn encode<'a>(
        &self,
        bytes: ArrayBytes<'a>,
        _: &[NonZeroU64],
        _: &DataType,
        _: &FillValue,
        _: &CodecOptions,
    ) -> Result<ArrayBytes<'a>, CodecError> {
        self.apply(bytes, false)
    }

    fn decode<'a>(
        &self,
        bytes: ArrayBytes<'a>,
        _: &[NonZeroU64],
        _: &DataType,
        _: &FillValue,
        _: &CodecOptions,
    ) -> Result<ArrayBytes<'a>, CodecError> {
        self.apply(bytes, true)
    }
}
