"""The format of saved results, which docs/saving.md describes."""
