# Five seconds of each video as Wan 2.1's latents, at the size and rate that its 1.3B model was trained on.
# Put the files in the folder `footage` beside this file. A caption goes in a .txt or .json of the same name.
name: wan-latents
sources:
  - path: footage
features:
  - kind: latents
    model: Wan-AI/Wan2.1-T2V-1.3B-Diffusers
    resolution: 480
    aspect_ratio: "16,9"
    fps: 16
    max_frames: 81
publish:
  - path: out/wan-latents
