"""TFRecord shards through the `tfrecord` package, which needs no TensorFlow. It writes checksums and checks none."""
