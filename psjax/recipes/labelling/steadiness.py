"""Steadiness: how well a model re-identifies a target's people, judged without labels.

A held-out person is looked up twice in the other cameras: by the upper part of one crop, and by the lower part of
another. A model that knows who they are gets the same best matches both times; one that goes by pose, light or
background does not.
"""

import numpy as np

WHOLE, UPPER, LOWER = 0, 1, 2
MATCHES = 10
_HIDDEN = 0.3  # of a person's height
_GREY = (124, 116, 104)


def showing(image: np.ndarray, box: np.ndarray, part: int) -> np.ndarray:
    """The image with the rest of the person in `box` painted over."""
    if part == WHOLE:
        return image
    left, top, right, bottom = np.maximum(box, 0).round().astype(int)
    hidden, painted = round(_HIDDEN * (bottom - top)), image.copy()
    painted[slice(bottom - hidden, bottom) if part == UPPER else slice(top, top + hidden), left:right] = _GREY
    return painted


def shared_matches(
    upper: np.ndarray, lower: np.ndarray, cameras: np.ndarray, gallery: np.ndarray, gallery_cameras: np.ndarray
) -> np.ndarray:
    """[H]: for the two views [H, E] of each person, the percentage of their best matches that they have in common.

        100 * |best(upper) & best(lower)| / k,    where best(view) is its k = MATCHES nearest in the other cameras

    Where the gallery [G, E] has too few people in other cameras, their own camera is searched too.
    """
    shares = []
    for *views, camera in zip(upper, lower, cameras, strict=True):
        elsewhere = gallery_cameras != camera
        searched = gallery[elsewhere] if elsewhere.sum() >= 3 * MATCHES else gallery
        count = max(min(MATCHES, len(searched) // 3), 1)
        first, second = (np.argsort(-(searched @ view), kind="stable")[:count] for view in views)
        shares.append(100 * len(np.intersect1d(first, second)) / count)
    return np.array(shares, np.float32)
