"""A run as an ONNX model, in float32 or in int8."""
