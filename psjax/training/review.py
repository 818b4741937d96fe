"""How an adaptation went, for its user: a summary in the log, adaptation.json and a page."""

import logging
import math
from pathlib import Path

from input_pipeline.common.writing import write_json
from psjax.recipes.labelling.steadiness import MATCHES
from psjax.recipes.stage import Review
from psjax.reports.rendering import data_address, render, write_page

_MIN_HELD_OUT = 20

log = logging.getLogger(__name__)


def present(review: Review, workdir: Path) -> None:
    """Adapting has helped if mean(after - before) > 2 * deviation(after - before) / sqrt(held-out tracks - 1)."""
    before, after = float(review.before.mean()), float(review.after.mean())
    count = len(review.after)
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
    texts = {"verdict": verdict, "measure": measure, "counts": counts}
    page = render("adaptation.html", **texts, matches=MATCHES, clusters=review.clusters, data_address=data_address)
    write_page(workdir / "adaptation.html", page)
    log.info("%s\n%s %s\nThe clusters: %s", counts, measure, verdict, workdir / "adaptation.html")
