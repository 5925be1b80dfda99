"""Networks. B is the batch, C channels, H and W a map's size, K boxes per image."""
