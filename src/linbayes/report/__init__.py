"""Comparisons, figures, the HTML page and ONNX."""
