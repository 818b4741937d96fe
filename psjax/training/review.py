"""How an adaptation went, for its user: a summary in the log, adaptation.json and a page."""

import logging
import math
from pathlib import Path

from psjax.inference import pages
from psjax.recipes.labelling.steadiness import MATCHES
from psjax.recipes.stage import ClusterSummary, Review
from psjax.runs.writing import write_json

_MIN_HELD_OUT = 20

log = logging.getLogger(__name__)


def present(review: Review, workdir: Path) -> None:
    before, after, count = float(review.before.mean()), float(review.after.mean()), len(review.after)
    error = float((review.after - review.before).std()) / math.sqrt(max(count - 1, 1))
    helped = count >= _MIN_HELD_OUT and after - before > 2 * error
    if helped:
        verdict = "Adapting helped."
    elif count < _MIN_HELD_OUT:
        verdict = "There is too little footage to tell whether adapting helped. Compare searches with both runs."
    elif after > before:
        verdict = "Adapting did not clearly help: the gain is within the noise. Compare searches with both runs."
    else:
        verdict = "Adapting did not help by this measure. Keep the run that you started from, or add footage."
    measure = f"Steadiness went from {before:.1f} to {after:.1f} (the change ± {error:.1f}) on {count} held-out tracks."
    counts = ", ".join(f"{number:,} {name}" for name, number in review.counts.items()) + "."
    figures = {"before": before, "after": after, "standard_error": error, "held_out": count, "helped": helped}
    write_json(workdir / "adaptation.json", {"steadiness": figures} | review.counts)
    meaning = (
        "Steadiness needs no labels. A person who was kept out of training is looked up in the other cameras twice, by "
        f"two different views; it is the percentage of the {MATCHES} best matches that both views share."
    )
    rows = (
        f"The {len(review.clusters)} largest clusters follow. A row should be one person; one person may fill several."
    )
    parts = [f"<h2>{verdict}</h2>\n", *map(pages.paragraph, (measure, meaning, counts, rows))]
    parts += (_cluster(number, cluster) for number, cluster in enumerate(review.clusters, 1))
    pages.write_page(workdir / "adaptation.html", "Adaptation", parts)
    log.info("%s\n%s %s\nThe clusters: %s", counts, measure, verdict, workdir / "adaptation.html")


def _cluster(number: int, cluster: ClusterSummary) -> str:
    figures = "".join(
        f"<figure>{pages.image_tag(crop, 'person')}<figcaption>{pages.escaped(camera[-24:])}</figcaption></figure>"
        for camera, crop in cluster.crops
    )
    tracks = ", ".join(f"{count} in {camera}" for camera, count in cluster.tracks.items())
    facts = {"Detections": f"{cluster.detections:,}", "Tracks": tracks}
    return pages.section(f"Cluster {number}", f'<div class="strip">{figures}</div>', facts)
