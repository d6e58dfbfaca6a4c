"""The one way that sound is decoded: a block at a time, from libsndfile or FFmpeg."""
