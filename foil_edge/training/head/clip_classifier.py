"""The classifier that names a whole clip. Unlike a detector, it must choose among the classes."""

import numpy as np

from foil_edge.training.head.examples import Examples
from foil_edge.training.head.linear import Linear, ridge_regression

PENALTY = 0.3
SHARPNESS = 10  # takes least-squares outputs, which run from about 0 to 1, to a softmax's logits


def fit_clip_classifier(examples: Examples, classes: int, with_validation: bool = True) -> Linear:
    """From `clip_embedding` to logits. The order in which clips were learned changes nothing."""
    clips = examples.subset(examples.whole & (with_validation | ~examples.validation))
    targets = clips.labels[:, :1] == np.arange(classes)
    x = clips.embeddings.astype(np.float32)
    # Standardized, the embedding's faint parts count too. The floor spares those that barely vary.
    variance = x.var(axis=0)
    spread = np.sqrt(variance + 0.1 * variance.mean() + 1e-12)
    fit, _ = ridge_regression(x / spread, targets.astype(np.float32), PENALTY)
    return Linear(SHARPNESS * fit.weight / spread, SHARPNESS * fit.bias)
