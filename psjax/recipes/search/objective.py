"""The search network of a config, its lookup tables, and its whole loss on a batch of scenes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, identity_count
from input_pipeline.records import UNLABELLED
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, NormKind
from psjax.networks.search.lookup_tables import enqueue, update_table
from psjax.networks.search.network import CENTRE, HEAD_BOX_WEIGHTS, RoiOutputs, SearchNetwork
from psjax.networks.search.rpn import select_proposals
from psjax.ops import boxes as box_ops
from psjax.ops import masked_mean
from psjax.recipes.search import losses
from psjax.recipes.search.targets import Rois, rpn_losses, sample_rois, smooth_l1
from psjax.recipes.stage import Losses, Variables
from psjax.recipes.starting_point import configured_backbone

NO_BRISQUE = -1.0  # of a pseudo-labelled box, which has no fidelity target


def search_network(config: ConfigDict, norm: NormKind = NormKind(), fusion: Fusion | None = None) -> SearchNetwork:
    detector, fidelity, domain = config.detector, config.fidelity, config.domain
    uses_fidelity = fidelity.weighted_detection or fidelity.guided_confidence or fidelity.weighted_update
    return SearchNetwork(
        backbone=configured_backbone(config, norm),
        anchor_sizes=detector.anchor_sizes,
        anchor_ratios=detector.anchor_ratios,
        roi_size=detector.roi_size,
        embedding_size=config.identity.embedding_size,
        confidence=detector.confidence,
        small_scales=detector.small_scales,
        test_candidates=detector.test_candidates,
        test_proposals=detector.test_proposals,
        fidelity_estimator=uses_fidelity and fidelity.learned,
        attention=domain.loss or domain.separation or domain.norm != "none",
        domain_norm=domain.norm,
        domain_encoder=domain.loss or domain.separation,
        fusion=fusion,
    )


def search_preprocessing(config: ConfigDict) -> dict[str, int]:
    return {"min_size": config.images.min_size, "max_size": config.images.max_size}


def empty_tables(config: ConfigDict, labelled: Sequence[PreparedScene], sequences: int, spare: int = 0) -> Variables:
    """The `lookup_tables` collection, with a row for each labelled identity and `spare` more."""
    size, identities = config.identity.embedding_size, identity_count(labelled) + spare
    tables = {"identities": np.zeros((max(identities, 1), size), np.float32)}
    if config.domain.loss:
        tables["domains"] = np.zeros((sequences, size), np.float32)
    if config.identity.queue_size and any((scene.identities == UNLABELLED).any() for scene in labelled):
        tables["queue"] = np.zeros((config.identity.queue_size, size), np.float32)
        tables["queue_head"] = np.zeros((), np.int32)
    return tables


def search_decays(network: SearchNetwork, path: tuple[str, ...]) -> bool:
    """Everything decays but biases and a frozen stem."""
    return path[-1] != "bias" and not (path[0] == "backbone" and network.backbone.is_frozen(path[1]))


def without(variables: Variables, collection: str) -> Variables:
    return {name: tree for name, tree in variables.items() if name != collection}


def embedding_centre(config: ConfigDict, rows: np.ndarray) -> Variables:
    """With `identity.centre`, the collection that holds the mean of the table rows written so far."""
    written = rows[np.any(rows, axis=1)]
    return {CENTRE: {"mean": written.mean(0)}} if config.identity.centre and len(written) > 1 else {}


def search_loss(
    config: ConfigDict,
    network: SearchNetwork,
    variables: Variables,
    batch: Batch,
    key: jax.Array,
    domains: tuple[int, ...] = (0,),
) -> tuple[Losses, Variables]:
    """Every weighted term, and the variables with new statistics, agents and tables."""
    detector, layout = config.detector, Layout(train=True, domains=domains, extents=batch["sizes"])
    anchor_key, roi_key = jax.random.split(key)

    def forward(network: SearchNetwork) -> tuple[Losses, Rois, RoiOutputs]:
        features = network.features(batch["images"], layout)
        anchors = network.score_anchors(features, layout)
        proposals = select_proposals(anchors, batch["sizes"], detector.train_candidates, detector.train_proposals)
        rois = sample_rois(
            *proposals, batch, roi_key, detector.rois_per_image, detector.person_fraction, detector.background_iou
        )
        outputs = network.describe(features, rois.boxes, rois.valid, layout)
        return rpn_losses(anchors, batch, anchor_key, detector.anchors_per_image), rois, outputs

    (terms, rois, outputs), updated = network.apply(variables, method=forward, mutable=["batch_stats", "agent_nodes"])
    truth = {
        name: jax.vmap(lambda slots, matched: slots[matched])(batch[name], rois.matched)
        for name in ("boxes", "identities", "brisque")
    }
    truth["sequences"] = jnp.broadcast_to(batch["sequences"][:, None], rois.matched.shape)
    flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (outputs, rois, truth))
    head_terms, tables = head_losses(config, variables["lookup_tables"], *flat)
    return terms | head_terms, variables | dict(updated) | {"lookup_tables": tables}


def head_losses(
    config: ConfigDict, tables: Variables, outputs: RoiOutputs, rois: Rois, truth: dict[str, jax.Array]
) -> tuple[Losses, Variables]:
    """The terms on R RoIs, from the tables as they were, and the tables after those RoIs."""
    switches, person, terms = config.fidelity, rois.person, {}
    rated = truth["brisque"] != NO_BRISQUE
    fidelity = jnp.where(rated, losses.fidelity_target(truth["brisque"], switches.temperature), 1)
    if outputs.fidelity is not None:
        terms["fidelity"] = switches.loss_weight * losses.fidelity_loss(outputs.fidelity, fidelity, person & rated)
        fidelity = jax.lax.stop_gradient(outputs.fidelity)
    if switches.guided_confidence:
        terms["confidence"] = losses.confidence_loss(outputs.confidence, fidelity, person)

    class_weight = fidelity if switches.weighted_detection else jnp.ones_like(fidelity)
    terms["class"] = losses.classification_loss(
        outputs.logits, person, rois.background, class_weight, config.detector.class_loss
    )
    errors = jnp.where(
        person[:, None], outputs.offsets - box_ops.encode(truth["boxes"], rois.boxes, HEAD_BOX_WEIGHTS), 0
    )
    terms["box"] = config.detector.box_weight * masked_mean(smooth_l1(errors, beta=1), rois.valid)

    update_weight = fidelity if switches.weighted_update else 1.0
    identity_terms, identity_tables = _identity_losses(config.identity, tables, outputs, person, truth, update_weight)
    domain_terms, domain_tables = _domain_losses(config.domain, tables, outputs, rois, truth)
    return terms | identity_terms | domain_terms, identity_tables | domain_tables


def _identity_losses(
    options: ConfigDict, tables: Variables, outputs: RoiOutputs, person: jax.Array, truth: Batch, update_weight: Any
) -> tuple[Losses, Variables]:
    rows = truth["identities"]
    labelled = person & (rows != UNLABELLED)
    scale = options.scale * (outputs.confidence if options.adaptive_weighting else 1)
    candidates = jnp.concatenate([tables[name] for name in ("identities", "queue") if name in tables])
    terms = {"identity": losses.table_loss(outputs.embeddings, candidates, rows, labelled, scale)}
    if outputs.fused is not None:
        fused = losses.table_loss(outputs.fused, candidates, rows, labelled, scale)
        terms = {"identity": terms["identity"] / 2, "fused_identity": fused / 2}
    features = jax.lax.stop_gradient(outputs.final_embeddings)
    new = {"identities": update_table(tables["identities"], rows, features, labelled, options.momentum, update_weight)}
    if "queue" in tables:
        new["queue"], new["queue_head"] = enqueue(tables["queue"], tables["queue_head"], features, person & ~labelled)
    return terms, new


def _domain_losses(
    options: ConfigDict, tables: Variables, outputs: RoiOutputs, rois: Rois, truth: Batch
) -> tuple[Losses, Variables]:
    terms, new, features = {}, {}, outputs.domain_features
    if features is not None and options.loss:
        table, rows = tables["domains"], truth["sequences"]
        terms["domain"] = options.loss_weight * losses.table_loss(features, table, rows, rois.person, options.scale)
        new["domains"] = update_table(table, rows, jax.lax.stop_gradient(features), rois.person, options.momentum)
    if features is not None and options.separation:
        members = rois.valid if options.separate_background else rois.person
        terms["separation"] = losses.separation_loss(features, outputs.embeddings, members)
    return terms, new
