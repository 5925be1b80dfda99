"""One reader per label format. Each names the file, line and cause of what it cannot read."""
