# The last frames of each video, and each image, at Cosmos's 480 tier: what a video model is conditioned on.
# Put the files in the folder `footage` beside this file. A caption goes in a .txt or .json of the same name.
name: conditioning-frames
sources:
  - path: footage
features:
  - kind: frames
    resolution: 480
    max_frames: 5
    keep: last
publish:
  - path: out/conditioning-frames
