"""Choosing the pipeline."""

# Without `strict`, whatever zarrs cannot do would silently go through zarr-python's own pipeline.
PIPELINE = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "codec_pipeline.strict": True}
