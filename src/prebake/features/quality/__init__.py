"""The model behind `speech_quality`."""
