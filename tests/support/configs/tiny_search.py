from psjax.recipes.config_files import load_config


def get_config():
    config = load_config("demo")
    config.update(steps=6, checkpoint_every=3, log_every=1, score_start=False)
    config.data.update(render="", train="jta:scenes", eval="jta:scenes", jta_stride=4)
    config.backbone.update(width=4)
    config.images.update(min_size=96, max_size=160)
    # Adam would blow rounding errors up, in the tests that compare device counts.
    config.optimiser.update(name="sgd", learning_rate=0.001)
    config.detector.update(anchor_sizes=(20, 36), train_candidates=32, train_proposals=16, test_candidates=32)
    config.detector.update(test_proposals=8, rois_per_image=16, roi_size=(4, 2))
    config.identity.update(embedding_size=16, centre=True)
    config.domain.loss_weight = 0.1
    return config
