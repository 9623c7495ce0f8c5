"""Scores of held-out predictions: our own, scikit-learn's, and the user's."""
