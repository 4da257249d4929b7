"""Tensors in, tensors out: the sparse and dense operations behind the fused engine."""
