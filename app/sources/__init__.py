"""Parquet data of any size, in parts that stream through this machine or stay on Dask workers."""
