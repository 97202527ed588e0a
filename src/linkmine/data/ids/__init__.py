"""Mapping between external ids and the dense integer codes that kernels use."""
