"""Label formats, data sets, transforms and generated scenes."""
