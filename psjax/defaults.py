"""Every config field, with its meaning and the paper's value. A config file changes a few of them."""

from typing import Any

from ml_collections import ConfigDict

_TRACKS = {
    "min_height": 24,  # pixels; a smaller person is not learnt from
    "tracks": 8192,  # the most that a round clusters, chosen anew each time; of crops, four times as many
    "outliers": True,  # tracks in no cluster serve as negatives
    "minutes": 0.0,  # if not 0, the rounds go on until about so much time has passed, whatever `epochs` is
    "trained_share": 0.0,  # of the trained weights in the result, beside the starting ones; 0 lets the evidence choose
}


def _common(recipe: str) -> ConfigDict:
    fields: dict[str, Any] = {
        "recipe": recipe,
        "seed": 0,
        "steps": 0,  # if not 0, replaces the schedule's length and scales its milestones
        "checkpoint_every": 1000,  # steps
        "keep_checkpoints": 2,  # the newest so many; 0 keeps all
        "log_every": 50,  # steps
        "score_every": 0,  # steps between scores of data.eval for TensorBoard; 0 scores only at the end
        "init_from": "",  # a run to start from, in place of backbone.weights
        "score_start": False,  # also score the network as it is before the last stage trains it
        "dtype": "auto",  # of the convolutions in training: float32, bfloat16, or auto (docs/performance.md)
        "remat": False,  # recompute the backbone's blocks in the backward pass: less memory, more time
        "data": {
            # Each is a comma-separated list of KIND:PATH.
            "train": "",  # labelled
            "target": "",  # adapted to, without reading its labels; several form one domain
            "eval": "",  # scored at the end
            "render": "",  # demo worlds to render first, as WORLD:PATH
        },
        "backbone": {
            "name": "resnet",  # one of networks/backbones/catalogue.py
            "depth": 50,  # of a ResNet: 10, 18, 34, 50, 101 or 152
            "width": 64,  # the stem's channels; 16, 32, 48 and 64 are OSNet x0.25 to x1.0
            "form": "plain",  # of an OSNet: plain, ibn or ain
            # Or a .safetensors or .pth file with torchvision's names, or "" for random. At depth 10, imagenet is the
            # first block of each layer of ResNet-18.
            "weights": "imagenet",
            # The images that those weights were made for: imagenet or luperson. auto refuses to guess for a .pth file
            # that lacks ImageNet's classifier.
            "pixels": "auto",
            "freeze_stem": False,  # the first convolution, and its norm's scale and bias
        },
    }
    return ConfigDict(fields)


def _unset(config: ConfigDict, *sections: str) -> None:
    for section in sections:
        for field in config[section]:
            config[section][field] = None


def generalise() -> ConfigDict:
    """Person search from labelled scenes: "Domain Generalizable Person Search Using Unreal Dataset"."""
    config = _common("generalise")
    config.backbone.freeze_stem = True
    config.data.jta_stride = 10  # train on every n-th frame of JTA
    config.data.mot_stride = 1  # and of MOT sequences
    config.batch_size = 4  # images, over all devices
    sections: dict[str, Any] = {
        "images": {
            "min_size": 900,  # the short side is scaled to this,
            "max_size": 1500,  # unless the long side would pass this
            "flip": 0.5,  # probability
            "halve": 0.5,  # probability of the Resize of Table 5: halve, then enlarge as usual
            "zoom": 1.0,  # not in the paper: scale by a random factor between 1 / zoom and zoom
            "colour": 0.0,  # not in the paper: strength of random brightness, contrast and tint
        },
        "optimiser": {
            "name": "sgd",  # sgd (momentum 0.9), adam (both add the decay to the gradient) or adamw
            "learning_rate": 0.003,
            "weight_decay": 5e-4,
            "decay_biases": False,
            "clip_norm": 10.0,  # of the whole gradient; 0 for none
        },
        "schedule": {
            "epochs": 16,
            "warmup_epochs": 1.0,
            "warmup_from": 0.0,  # share of the rate at the first step
            "milestones": (3, 6, 9, 12, 15),  # epochs after which the rate falls tenfold
        },
        "detector": {
            "cascade": "single",  # one RoI head; or seqnet's two, or coat's three
            "anchor_sizes": (32, 64, 128, 256, 512),
            "anchor_ratios": (0.5, 1.0, 2.0),  # height / width
            "anchors_per_image": 256,  # in the RPN's loss; at most half are positive
            "rpn_beta": 1 / 9,  # of the RPN's smooth L1 loss; 0 is plain L1
            "train_candidates": 12000,  # proposals before NMS
            "train_proposals": 2000,  # and after it
            "test_candidates": 6000,
            "test_proposals": 300,  # also the most detections in an image
            "rois_per_image": 128,
            "person_fraction": 0.7,  # the largest share of RoIs that are people
            "background_iou": 0.1,  # an RoI under this is background; from 0.5 it is a person
            "roi_size": (24, 8),  # height, width
            # Or norm: the embedding's length, as in NAE; linear: Faster R-CNN's layers; tables: HOIM's, with its loss.
            "confidence": "branch",
            "class_loss": "softmax",  # or balanced_sigmoid, the released code's; or focal, HOIM's
            "box_weight": 10.0,
            "small_scales": True,  # the heads' norms start with scales near 0, as in NAE; Adam needs them at 1
        },
        "identity": {
            "embedding_size": 256,
            "scale": 30.0,  # 1 / tau_id in Eq. 4
            "momentum": 2 / 3,  # w_id in Eq. 3
            "adaptive_weighting": True,  # alpha in Eq. 4
            "queue_size": 5000,  # for people without an identity, if the data has any
            "centre": False,  # not in the paper: at inference, take the table's mean row off every embedding
            "score_weighting": True,  # a search multiplies each detection's cosine by its score
            "prototype_norm": False,  # OIMNet++'s projection and ProtoNorm
            "overlap_momentum": False,  # OIMNet++'s LOIM, in place of `momentum`
            "classifier_weight": 0.0,  # of COAT's extra classifiers
        },
        "fidelity": {  # fidelity-adaptive training (FAT), Table 6
            "weighted_detection": True,  # FWDL
            "guided_confidence": True,  # FGCL, Eq. 2
            "weighted_update": True,  # FWFU, Eq. 3
            "learned": True,  # false uses the fixed target of Eq. 1 in place of the estimate
            "temperature": 200.0,  # tau_fid
            "loss_weight": 10.0,
        },
        "domain": {  # domain-invariant learning (DIL), Tables 7 and 8
            "loss": True,  # Eq. 7 and 8
            "norm": "guided",  # Eq. 5; or instance, or none
            "separation": True,  # Eq. 6
            "separate_background": False,  # use every sampled RoI in Eq. 6, not only people
            # With the paper's 1 and 2 / 3, which the variant `printed` has, the loss stays at chance.
            "scale": 40.0,  # 1 / tau_dom, as in the authors' code
            "momentum": 0.98,  # w_dom, for each RoI, so that a row is of many people and not only the last
            "loss_weight": 0.1,
        },
    }
    config.update(ConfigDict(sections))
    return config


def adapt_reid() -> ConfigDict:
    """Re-ID for unlabelled crops: "Unsupervised Multi-Source Domain Adaptation for Person Re-Identification"."""
    config = _common("adapt_reid")
    config.score_start = True  # the direct transfer
    config.backbone.last_stride = 1
    config.backbone.stem_relu = True
    config.framework = "mmt"  # or baseline (one network), or mean_teacher (one, and its running average)
    config.norm = "rdsbn"  # or dsbn, bn, ibn, bin, sn (Table 2)
    config.gate_rows = 4  # M in Eq. 5; 0 gives each channel its own r
    config.metric_losses = "triplet"  # on the pooled features, separated by commas: see recipes/reid/losses.py
    # The public code's constants in DSBN and RDSBN: an epsilon of 1e-9, and a gate in (0, 1) on the unbiased variance.
    config.released_norms = False
    sections: dict[str, Any] = {
        "fusion": {
            # Table 4: weighted_agent, mean_agent, intra_connections or instance_graph; or no_agent; or none
            "variant": "weighted_agent",
            "released": False,  # biases, and no activation after the second layer
        },
        "alignment": {  # of the domains' features in stage 2, as in Table 5
            "method": "none",  # or gradient_reversal, or moment_matching
            "weight": 1.0,
        },
        "batch": {
            "people": 8,  # per domain
            "shots": 4,  # per person
            "norm_group": 16,  # crops that share batch statistics
        },
        "images": {
            "height": 256,
            "width": 128,
            "flip": 0.5,  # probability
            "pad": 10,  # pixels added on each side before a random crop
            "erase": 0.5,  # probability, in stage 2
            "colour": 0.0,  # not in the paper: strength of random brightness and tint
        },
        "optimiser": {"name": "adam", "learning_rate": 3.5e-4, "weight_decay": 5e-4, "clip_norm": 0.0},
        "pretrain": {  # stage 1, Eq. 12
            "epochs": 80,
            "epoch_steps": 100,
            "warmup_epochs": 10.0,
            "warmup_from": 0.01,
            "milestones": (40, 70),
        },
        "adapt": {  # stage 2, Eq. 13; each epoch has new pseudo-labels, classifiers and optimiser state
            "epochs": 40,
            "epoch_steps": 400,
            "with_sources": True,  # if not, the run keeps only the target's norm branch
            "people": 0,  # per domain, in place of batch.people
            "source_shots": 0,  # crops per source identity that its classifier row is made from; 0 for all
            "teacher_momentum": 0.999,
            "soft_id_weight": 0.5,  # MMT's shares of the soft losses
            "soft_triplet_weight": 0.8,
        },
        # Not in the paper: `camera_aware` looks for neighbours within and across cameras apart.
        "clustering": {"k1": 30, "k2": 6, "eps": 0.6, "min_samples": 4, "camera_aware": False},
    }
    config.update(ConfigDict(sections))
    return config


def adapt_search() -> ConfigDict:
    """Person search for unlabelled footage: the second paper's parts in the first one's network.

    The network's sections are unset: what a config or a flag does not set there is taken from the `init_from` run.
    """
    config = generalise()
    config.recipe = "adapt_search"
    _unset(config, "backbone", "images", "detector", "identity", "fidelity", "domain")
    config.score_start = True
    config.batch_size = 2  # images of each source and of the target
    config.data.footage_stride = 10  # take every n-th frame of unlabelled videos; 0 takes three a second
    config.data.camera_pattern = ""  # where a path of footage names its camera: see docs/recorders.md
    config.optimiser.update(name="adamw", learning_rate=3e-5, weight_decay=0.01)
    config.norm = "rdsbn"  # or dsbn
    config.gate_rows = 4
    del config["schedule"]
    sections: dict[str, Any] = {
        "fusion": {"variant": "weighted_agent", "released": False},
        "adapt": {  # each epoch is a round with new pseudo-labels
            "epochs": 10,
            "epoch_steps": 1000,
            "teacher_momentum": 0.999,
            "confident": 0.8,  # a detection with this score, over a frame and its mirror image, becomes a label;
            "doubtful": 0.1,  # from this score up to that one, it is ignored
            # A run, or ready, whose boxes and tracks take the place of the teacher's.
            "guide": "",
            **_TRACKS,  # all but `outliers` only with a guide
        },
        # DBSCAN; or with a `join` below 1, average linkage down to that cosine.
        "clustering": {"k1": 30, "k2": 6, "eps": 0.6, "min_samples": 4, "join": 1.0, "camera_aware": False},
    }
    config.update(ConfigDict(sections))
    return config


def adapt_cameras() -> ConfigDict:
    """Re-ID or two-step search for unlabelled footage or crops from several cameras. Sources are optional."""
    config = _common("adapt_cameras")
    config.init_from = "ready"  # the network and the crops' size are that run's
    config.backbone = ConfigDict({"freeze_stem": True})
    config.data.update(footage_stride=0, jta_stride=10, mot_stride=1)  # 0 takes three frames a second
    config.data.camera_pattern = ""  # where a path of footage names its camera: see docs/recorders.md
    config.norm = "rdsbn"  # with sources; or dsbn
    config.gate_rows = 4
    sections: dict[str, Any] = {
        "fusion": {"variant": "weighted_agent", "released": False},  # with sources
        "batch": {"people": 16, "shots": 2},  # proxies of the target, and as many people of each source
        "images": {"flip": 0.5, "pad": 5, "erase": 0.5, "colour": 0.1},
        "optimiser": {"name": "adamw", "learning_rate": 6e-4, "weight_decay": 0.01, "clip_norm": 0.0},
        "identity": {
            "scale": 14.0,  # 1 / temperature
            "momentum": 0.4,  # of the table of proxies, for each crop
            "inter_weight": 1.0,  # of the loss toward all proxies of a crop's cluster, beside 1 within its camera
            "online_weight": 1.0,  # of the loss toward its best proxy in each of three cameras
        },
        "adapt": {
            "epochs": 10,  # rounds, each with new clusters; 0 trains nothing
            "epoch_steps": 0,  # 0 is one for every 32 images, from 60 to 1,000
            "teacher_momentum": 0.99,
            "detector": "",  # detr, yolox or an ONNX file, in place of that of `init_from`
            "confident": 0.9,  # a detection with this score is learnt from
            "colour_weight": 0.5,  # of the embedding's colour part, beside 1 for the learned part
            **_TRACKS,
            "outliers": False,
        },
        # Crops are clustered by DBSCAN. In scenes, average linkage joins tracks down to the cosine `join`.
        "clustering": {"k1": 20, "k2": 6, "eps": 0.5, "min_samples": 4, "join": 0.15, "camera_aware": True},
    }
    config.update(ConfigDict(sections))
    return config


# Where the public code of the second paper departs from it.
RELEASED_REID = {"gate_rows": 0, "released_norms": True, "fusion.released": True, "backbone.stem_relu": False}
