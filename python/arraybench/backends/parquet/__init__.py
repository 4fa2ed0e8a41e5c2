"""Parquet through pyarrow, which reads whole row groups. A chunk is a row group, so shuffles want small ones."""
