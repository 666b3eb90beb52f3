"""From a QNode to a program, to a back end, to values and gradients. Knows nothing of classifiers."""
