"""The models that listen to speech, and what is made of their answers."""
