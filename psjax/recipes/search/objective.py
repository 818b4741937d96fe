"""A search network's lookup tables, and its whole loss on a batch of scenes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, identity_count
from input_pipeline.common.arrays import unit_rows
from input_pipeline.records import UNLABELLED
from psjax.networks.conversion import Variables
from psjax.networks.norms import Layout
from psjax.networks.search.heads import TableConfidence
from psjax.networks.search.network import Rois, SearchNetwork, joined_embeddings
from psjax.networks.search.stage import RoiOutputs, RoiStage
from psjax.ops import boxes as box_ops
from psjax.ops import masked_mean
from psjax.ops.lookup_tables import update_table
from psjax.recipes import health
from psjax.recipes.identity import HEAD_TERMS, IdentityLoss, table_loss
from psjax.recipes.search import hoim, losses
from psjax.recipes.search.classifiers import CLASSIFIERS, classifier_loss
from psjax.recipes.search.targets import rpn_losses, sample_rois, smooth_l1
from psjax.recipes.stage import Losses

NO_BRISQUE = -1.0  # of a pseudo-labelled box, which has no fidelity target

# By cascade, for each stage: what it adds to both IoU thresholds, and its share of `detector.box_weight`.
_STAGES = {"single": [(0.0, 1.0)], "seqnet": [(0.0, 1.0), (0.0, 0.1)], "coat": [(0.0, 1.0), (0.1, 1.0), (0.2, 1.0)]}


def identity_loss(config: ConfigDict) -> IdentityLoss:
    return IdentityLoss(config.identity.scale, config.identity.momentum, config.identity.queue_size)


def empty_tables(
    config: ConfigDict,
    network: SearchNetwork,
    labelled: Sequence[PreparedScene],
    sequences: int,
    target_rows: int = 0,
    has_outliers: bool = False,
) -> Variables:
    """The `lookup_tables` of each stage that embeds, with a row for each labelled identity and `target_rows` more."""
    has_unlabelled = any((scene.identities == UNLABELLED).any() for scene in labelled) or has_outliers
    collection = {}
    for number, stage in enumerate(network.stages):
        if stage.embedder is not None:
            size = stage.embedder.features
            tables = identity_loss(config).empty_tables(identity_count(labelled) + target_rows, size, has_unlabelled)
            if isinstance(stage.confidence, TableConfidence):
                tables = hoim.with_queues(tables, config.identity.queue_size)
            if config.domain.loss and stage.separation is not None:
                tables["domains"] = np.zeros((sequences, size), np.float32)
            collection[f"stages_{number}"] = tables
    return collection


def identity_rows(variables: Variables) -> np.ndarray:
    """The identities' rows, joined over the stages as a model's embeddings are."""
    tables = variables["lookup_tables"]
    return np.asarray(joined_embeddings([tables[stage]["identities"] for stage in sorted(tables)]))


def with_identity_rows(config: ConfigDict, tables: Variables, first: int, rows: np.ndarray) -> Variables:
    """Every stage's tables, with its part of these joined rows as the identities from `first` on."""
    parts = np.split(rows, len(tables), axis=1)
    parts = list(map(unit_rows, parts)) if len(parts) > 1 else parts
    loss = identity_loss(config)
    return {name: loss.with_rows(tables[name], first, part) for name, part in zip(sorted(tables), parts, strict=True)}


def search_decays(config: ConfigDict, network: SearchNetwork, path: tuple[str, ...]) -> bool:
    """Everything decays but a frozen stem and, as a rule, biases."""
    frozen = path[0] == "backbone" and network.backbone.is_frozen(path[1])
    return not frozen and (path[-1] != "bias" or config.optimiser.decay_biases)


def search_loss(
    config: ConfigDict,
    network: SearchNetwork,
    variables: Variables,
    batch: Batch,
    key: jax.Array,
    domains: tuple[int, ...] = (0,),
) -> tuple[Losses, Variables]:
    """Every weighted term, and the variables with new statistics, agents and tables.

    The terms of a stage before the last have its name in front.
    """
    detector, plan = config.detector, _STAGES[network.cascade]
    anchor_key, *roi_keys = jax.random.split(key, 1 + len(network.stages))
    layout = Layout(train=True, domains=domains, extents=batch["sizes"], key=jax.random.fold_in(key, len(plan) + 1))

    def sample(number: int, boxes: jax.Array, valid: jax.Array) -> Rois:
        shares = detector.rois_per_image, detector.person_fraction, detector.background_iou
        rois = sample_rois(boxes, valid, batch, roi_keys[number], *shares, stricter=plan[number][0])
        return rois._replace(classes=roi_classes(_truth(batch, rois)["identities"], rois.person))

    inputs = batch["images"], layout, detector.train_candidates, detector.train_proposals, sample
    (anchors, results), updated, metrics = health.training_pass(network, variables, *inputs, method="training_pass")
    terms = rpn_losses(anchors, batch, anchor_key, detector.anchors_per_image, detector.rpn_beta)
    tables, classifiers = dict(variables["lookup_tables"]), variables["params"].get(CLASSIFIERS, {})
    for number, (stage, (rois, outputs)) in enumerate(zip(network.stages, results, strict=True)):
        name = f"stages_{number}"
        outputs, rois, truth = jax.tree.map(_flattened, (outputs, rois, _truth(batch, rois)))
        own_terms, own_tables = head_losses(config, stage, tables.get(name, {}), outputs, rois, truth)
        if name in classifiers:
            people = truth["identities"], rois.person, rois.person & (truth["identities"] != UNLABELLED)
            loss = classifier_loss(classifiers[name], outputs.final_embeddings, *people)
            own_terms["classifier"] = config.identity.classifier_weight * loss
        shares = {"box": plan[number][1]} | dict.fromkeys(HEAD_TERMS, 1 / len(tables))
        prefix = "" if number == len(network.stages) - 1 else f"{name}/"
        terms |= {prefix + term: shares.get(term, 1) * value for term, value in own_terms.items()}
        tables |= {name: own_tables} if own_tables else {}
    return terms | metrics, variables | updated | {"lookup_tables": tables}


def roi_classes(identities: jax.Array, person: jax.Array) -> jax.Array:
    """A class for each identity, one for each RoI of an unlabelled person, and one for all backgrounds."""
    alone = -2 - jnp.arange(identities.size).reshape(identities.shape)
    return jnp.where(person, jnp.where(identities == UNLABELLED, alone, identities), -1)


def head_losses(
    config: ConfigDict, stage: RoiStage, tables: Variables, outputs: RoiOutputs, rois: Rois, truth: Batch
) -> tuple[Losses, Variables]:
    """A stage's terms on R RoIs, from its tables as they were, and the tables after those RoIs."""
    switches, person, terms = config.fidelity, rois.person, {}
    rated = truth["brisque"] != NO_BRISQUE
    fidelity = jnp.where(rated, losses.fidelity_target(truth["brisque"], switches.temperature), 1)
    if outputs.fidelity is not None:
        terms["fidelity"] = switches.loss_weight * losses.fidelity_loss(outputs.fidelity, fidelity, person & rated)
        fidelity = jax.lax.stop_gradient(outputs.fidelity)
        terms |= health.metrics(fidelity_spread=health.spread(fidelity, person))
    if switches.guided_confidence:
        terms["confidence"] = losses.confidence_loss(outputs.confidence, fidelity, person)

    class_weight = fidelity if switches.weighted_detection else jnp.ones_like(fidelity)
    terms["class"] = losses.classification_loss(
        outputs.logits, person, rois.background, class_weight, config.detector.class_loss
    )
    errors = jnp.where(
        person[:, None], outputs.offsets - box_ops.encode(truth["boxes"], rois.boxes, stage.box_weights), 0
    )
    terms["box"] = config.detector.box_weight * masked_mean(smooth_l1(errors, beta=1), rois.valid)
    if outputs.embeddings is None:
        return terms, {}

    loss, queues = identity_loss(config), {}
    if config.identity.overlap_momentum:
        overlap = jax.vmap(box_ops.pairwise_iou)(truth["boxes"][:, None], rois.boxes[:, None])[:, 0, 0]
        loss = dataclasses.replace(loss, momentum=losses.overlap_momentum(overlap))
    if isinstance(stage.confidence, TableConfidence):
        labelled = person & (truth["identities"] != UNLABELLED)
        loss = dataclasses.replace(loss, shaping=hoim.identity_shaping(outputs.confidence, labelled, person))
        queues = hoim.updated_queues(tables, outputs.final_embeddings, person & ~labelled, rois.background)
    identity_terms, identity_tables = loss(
        tables,
        [head for head in (outputs.embeddings, outputs.fused) if head is not None],
        truth["identities"],
        person,
        confidence=outputs.confidence if config.identity.adaptive_weighting else 1.0,
        fidelity=fidelity if switches.weighted_update else 1.0,
        cameras=truth["sequences"],
    )
    domain_terms, domain_tables = _domain_losses(config.domain, tables, outputs, rois, truth)
    return terms | identity_terms | domain_terms, identity_tables | queues | domain_tables


def _truth(batch: Batch, rois: Rois) -> Batch:
    """The labels of each RoI's best true box."""
    take = jax.vmap(lambda slots, matched: slots[matched])
    truth = {name: take(batch[name], rois.matched) for name in ("boxes", "identities", "brisque")}
    return truth | {"sequences": jnp.broadcast_to(batch["sequences"][:, None], rois.matched.shape)}


def _flattened(x: jax.Array) -> jax.Array:
    return x.reshape(-1, *x.shape[2:])


def _domain_losses(
    options: ConfigDict, tables: Variables, outputs: Any, rois: Rois, truth: Batch
) -> tuple[Losses, Variables]:
    terms: Losses = {}
    new, features = {}, outputs.domain_features
    if features is not None and options.loss:
        table, rows = tables["domains"], truth["sequences"]
        loss, accuracy = table_loss(features, table, rows, rois.person, options.scale)
        terms |= {"domain": options.loss_weight * loss} | health.metrics(domain_accuracy=accuracy)
        new["domains"] = update_table(table, rows, jax.lax.stop_gradient(features), rois.person, options.momentum)
    if features is not None and options.separation:
        members = rois.valid if options.separate_background else rois.person
        terms["separation"] = losses.separation_loss(features, outputs.embeddings, members)
    return terms, new
