"""Reading and writing checkpoints and weight files, of any format version."""
