"""A regression as an ONNX graph."""
