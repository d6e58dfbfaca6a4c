"""Before a run: `prebake init` writes a recipe, and `prebake check` tries it out."""
