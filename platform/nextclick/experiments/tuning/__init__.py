"""Sweeps over a model's settings, on Ray Tune with ASHA and Optuna."""
