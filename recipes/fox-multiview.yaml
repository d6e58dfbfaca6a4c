# A real capture, with its cameras, for `prebake.read.MultiviewDataset`.
# Copy data/nerf/fox of NVlabs/instant-ngp to the folder `fox` beside this file. Its licence is for research only.
name: fox-multiview
sources:
  - path: fox
features:
  - kind: multiview
    width: 176
    height: 320
publish:
  - path: out/fox-multiview
