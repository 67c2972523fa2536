"""Recordings to Parquet, and ready queries on it, in DuckDB or Spark."""
