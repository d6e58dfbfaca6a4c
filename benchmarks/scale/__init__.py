"""How prebake's own time and memory grow with the data, with the model replaced by a no-op. Linux only."""
