"""The ledger: append-only logs of numbered Parquet files on a folder, S3 or the control plane."""
