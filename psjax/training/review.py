"""How an adaptation went, for its user: a summary in the log, adaptation.json and a page."""

import logging
from pathlib import Path

from input_pipeline.common.writing import write_json
from psjax.recipes.labelling.closeness import FEW_PEOPLE, MIN_HELD_OUT, standard_error
from psjax.recipes.labelling.steadiness import MATCHES
from psjax.recipes.stage import Review
from psjax.reports.rendering import data_address, render, write_page

log = logging.getLogger(__name__)


def present(review: Review, workdir: Path, has_trained: bool) -> None:
    before, after = float(review.before.mean()), float(review.after.mean())
    count = len(review.after)
    error = standard_error(review.after - review.before)
    helped = count >= MIN_HELD_OUT and after - before > error
    verdict = _verdict(review, helped, has_trained)
    measure = f"Steadiness went from {before:.1f} to {after:.1f} (the change ± {error:.1f}) on {count} held-out tracks."
    counts = ", ".join(f"{number:,} {name}" for name, number in review.counts.items()) + "."

    figures = {"before": before, "after": after, "standard_error": error, "held_out": count, "helped": helped}
    write_json(
        workdir / "adaptation.json",
        {"steadiness": figures, "trained_share": review.share, "people": review.people} | review.counts,
    )
    texts = {"verdict": verdict, "measure": measure, "counts": counts}
    page = render("adaptation.html", **texts, matches=MATCHES, clusters=review.clusters, data_address=data_address)
    write_page(workdir / "adaptation.html", page)
    log.info("%s\n%s %s\nThe clusters: %s", counts, measure, verdict, workdir / "adaptation.html")


def _verdict(review: Review, helped: bool, has_trained: bool) -> str:
    if review.share and not helped:
        return "Adapting did not clearly help. Compare searches with this run and with the one that it started from."
    if len(review.after) < MIN_HELD_OUT:
        return "There are too few people to learn from, so the run has the starting weights. Add footage."
    if not has_trained:
        return "Nothing was trained: the run has the starting weights."
    if not review.share:
        return "Adapting did not clearly help, so the run keeps the starting weights. Add footage of more people."
    weights = ""
    if review.share < 1:
        weights = f" The run is {review.share:.0%} the trained weights and {1 - review.share:.0%} the starting ones."
    if review.people < FEW_PEOPLE:
        return (
            f"Adapting helped for the people in this footage, but about {review.people} are too few to learn others "
            f"from.{weights}"
        )
    return f"Adapting helped.{weights}"
