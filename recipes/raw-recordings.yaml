# Long recordings to a clean, tokenised dataset: cut at the pauses, scored, transcribed and encoded.
# Put audio or video files in the folder `recordings` beside this file.
name: raw-recordings
sources:
  - path: recordings
cut: {kind: speech, min_seconds: 2, max_seconds: 20}
audio: {loudness: -23, trim: true}
features:
  - kind: speech_quality
  - kind: transcript
    model: openai/whisper-small  # on a GPU, take this line out for large-v3-turbo
  - kind: codec_tokens
    model: kyutai/mimi
    codebooks: 8
keep_if:
  dnsmos: {min: 3.0}
publish:
  - path: ../out/raw-recordings
