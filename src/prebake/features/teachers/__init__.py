"""Adapters between `teacher_states` and the speech model libraries."""
