"""The same convolutions in fewer multiplications, for a CPU in float32, while the weights need no gradient."""
