"""Reading checkpoints and weight files, of any format version."""
