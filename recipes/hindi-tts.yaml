# Hindi speech from the Hub, as NanoCodec tokens for training a text-to-speech model.
# Each row has id, text, speaker, nano_layer_1 to nano_layer_4 and encoded_len, and any other column of the source.
name: hindi-tts
schedule: "0 2 * * *"
sources:
  - hub: SayantanJoker/original_data_hindi_tts
    split: train
    columns: {media: audio, text: transcription}
    constants: {speaker: hindi_female}
features:
  - kind: codec_tokens
    model: nvidia/nemo-nano-codec-22khz-0.6kbps-12.5fps
publish:
  - path: out/hindi-tts
  # To publish to the Hub too, put in your user name and set HF_TOKEN:
  # - hub: you/hindi-tts-tokens
