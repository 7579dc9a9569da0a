"""The BPE model: its stored forms, its encoder and its decoder."""
