import numpy as np


def moments(rng, n):
    """A variance is positive, which the default random data is not."""
    return {"variance": rng.uniform(0.01, 2.0, n)}


def adam(gradient, weights, mean, variance, rate):
    mean = 0.9 * mean + 0.1 * gradient
    variance = 0.999 * variance + 0.001 * gradient**2
    weights = weights - rate * mean / (np.sqrt(variance) + 1e-8)
    return {"weights": weights, "mean": mean, "variance": variance}
