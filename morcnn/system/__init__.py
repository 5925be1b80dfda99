"""What morcnn asks of the operating system: safe writing, a cache folder, worker processes."""
