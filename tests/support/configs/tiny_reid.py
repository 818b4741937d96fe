from psjax.recipes.config_files import load_config


def get_config():
    config = load_config("demo_reid")
    config.update(checkpoint_every=3, log_every=1)
    config.data.update(render="", train="market1501:street,market1501:park", target="market1501:fog")
    config.data.eval = "market1501:fog"
    config.backbone.update(width=4)
    config.images.update(height=32, width=16, pad=1)
    config.batch.update(people=2, shots=4, norm_group=8)
    config.optimiser.update(name="sgd", learning_rate=0.001)
    config.pretrain.update(epochs=2, epoch_steps=2)
    config.adapt.update(epochs=2, epoch_steps=2)
    config.clustering.update(k1=6, k2=2, min_samples=3)
    return config
