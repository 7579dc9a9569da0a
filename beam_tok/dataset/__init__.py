"""What jobs store: a dataset's Parquet parts and their ledger, and stored word counts."""
