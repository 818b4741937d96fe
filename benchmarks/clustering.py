"""Clustering against one pass of the Gram matrix: python -m benchmarks.clustering 32621 2048"""

import argparse
from collections import deque

import jax.numpy as jnp

from benchmarks.support.measuring import hardware, peak_gigabytes, people_like_features, seconds
from psjax.clustering import pseudo_labels

_BLOCK = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("size", type=int)
    parser.add_argument("--no-gram", action="store_true", help="measure the clustering alone")
    options = parser.parse_args()
    features, labels = people_like_features(options.count, options.size), []
    taken = seconds(lambda: labels.append(pseudo_labels(features)))
    print(f"{options.count:,} x {options.size:,} on {hardware()}: {labels[0].max() + 1:,} clusters")
    print(f"clustering: {taken:.1f} s, peak of the whole process {peak_gigabytes():.2f} GB")
    if options.no_gram:
        return
    starts, on_device = range(0, options.count, _BLOCK), jnp.asarray(features)
    passes = {
        "NumPy": (features[i : i + _BLOCK] @ features.T for i in starts),
        "JAX": (
            jnp.inner(on_device[i : i + _BLOCK], on_device, precision="highest").block_until_ready() for i in starts
        ),
    }
    for name, blocks in passes.items():
        gram = seconds(lambda: deque(blocks, maxlen=0))  # noqa: B023
        print(f"Gram matrix in {name}: {gram:.1f} s; clustering takes {taken / gram:.2f} times that")


if __name__ == "__main__":
    main()
