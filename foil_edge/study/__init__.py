"""The paper's experiments, and baselines to hold them against, on any dataset."""
