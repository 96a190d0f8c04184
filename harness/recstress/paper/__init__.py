"""Gebremeskel and de Vries, "Recommender Systems Evaluations: Offline, Online, Time and A/A Test", CLEF 2016."""
