# `make demo`: twelve synthesised clips, at mixed rates and in mixed formats, to Mimi tokens.
name: demo
sources:
  - path: demo
features:
  - kind: codec_tokens
    model: kyutai/mimi
    codebooks: 8
publish:
  - path: ../out/demo
