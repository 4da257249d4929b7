"""Tensors in, tensors out: the operations behind the fused engine and the learned gates."""
