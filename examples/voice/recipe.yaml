name: voice
sources:
  - path: ../../recipes/demo
features:
  - kind: voice_activity
    strictness: 3
publish:
  - path: ../../out/voice
device: cpu  # so that its shards take no GPU
