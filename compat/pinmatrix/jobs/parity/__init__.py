"""The provider parity gate for ONNX models."""
