"""Use trained weights: on images, large rasters and video, and as ONNX."""
