"""`prebake doctor`: whether this host computes each model rightly, and how fast."""
