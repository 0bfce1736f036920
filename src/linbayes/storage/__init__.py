"""The model file. It knows no model."""
