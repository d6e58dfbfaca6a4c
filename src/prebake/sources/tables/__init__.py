"""Metadata files: CSV and its relatives, JSON and Parquet."""
