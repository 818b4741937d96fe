"""What a teacher's detections become, on cases worked by hand."""

import numpy as np

from psjax.models.model import Detections
from psjax.recipes.labelling.boxes import consensus, without_parts


def detections(*rows):
    """Rows of x1, y1, x2, y2 and the score. An embedding is its row's number."""
    table = np.array(rows, np.float32).reshape(-1, 5)
    return Detections(table[:, :4], table[:, 4], np.arange(len(table))[:, None], np.ones(len(table)))


def test_two_views_are_averaged_and_a_box_seen_in_either_alone_loses_half_its_score():
    plain = detections((70, 0, 90, 40, 1.0), (10, 0, 30, 40, 0.9))
    mirrored = detections((68, 2, 88, 42, 0.7), (40, 0, 60, 40, 0.9))  # the first is at 12 to 32 in the frame
    found = consensus(plain, mirrored, width=100)
    np.testing.assert_allclose(found.boxes, [[11, 1, 31, 41], [70, 0, 90, 40], [40, 0, 60, 40]])
    np.testing.assert_allclose(found.scores, [0.8, 0.5, 0.45])
    assert found.embeddings.tolist() == [[1], [0], [1]]


def test_a_view_without_detections_is_no_error():
    one = detections((0, 0, 9, 9, 0.8))
    assert len(without_parts(consensus(detections(), detections(), 100), 0.9)) == 0
    assert consensus(detections(), one, 100).boxes.tolist() == [[91, 0, 100, 9]]
    np.testing.assert_allclose(consensus(one, detections(), 100).scores, [0.4])


def test_parts_and_surroundings_of_a_confident_person_go_and_neighbours_stay():
    found = detections(
        (20, 20, 40, 80, 0.99),
        (22, 50, 38, 82, 0.95),  # their legs
        (30, 20, 50, 80, 0.92),  # someone half behind them
        (100, 20, 120, 80, 0.6),
        (0, 0, 42, 90, 0.5),  # the first with their surroundings
        (102, 50, 118, 80, 0.4),  # the legs of someone doubtful
    )
    assert without_parts(found, confident=0.9).embeddings.ravel().tolist() == [0, 2, 3, 5]
