from psjax.recipes.config_files import load_config


def get_config():
    config = load_config("demo_adapt")
    config.update(init_from="runs/search", checkpoint_every=3, log_every=1, score_start=False)
    config.data.update(render="", train="jta:scenes", target="jta:fog_scenes", eval="", jta_stride=4)
    config.optimiser.update(name="sgd", learning_rate=0.001)
    config.adapt.update(epochs=2, epoch_steps=2, confident=0.3, doubtful=0.1)
    config.clustering.update(k1=6, k2=2, min_samples=2)
    return config
