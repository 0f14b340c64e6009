"""Counts, and the probabilities that follow from them. Nothing here does I/O.

Start at `model`. Learning adds to `statistics`. A probability is computed in `scorer`, from the
formulas in `likelihood` and `moments`, with weights that `weighting` fits on `leave_one_out`.
`interactions` scores pairs of fields, and `covariance` the numbers together, from `products`.
`vectors` scores vectors and images, and `correction` is a linear model trained on the `sample`.
`windowed` is a model that forgets, by the buckets of `window`.
"""
