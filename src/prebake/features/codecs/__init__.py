"""Adapters between `codec_tokens` and the codec libraries."""
