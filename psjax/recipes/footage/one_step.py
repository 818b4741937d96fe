"""Person search for unlabelled footage: the second paper's parts in the first one's network."""

from pathlib import Path

from ml_collections import ConfigDict

from input_pipeline.batches.prepared import joined
from psjax import defaults
from psjax.models.model import Model
from psjax.networks.search.network import SearchNetwork
from psjax.recipes.config.checks import require
from psjax.recipes.data import Data
from psjax.recipes.domains import with_sources
from psjax.recipes.footage.guided import GuidedTraining
from psjax.recipes.footage.self_training import SelfTraining
from psjax.recipes.labelling.target import Target
from psjax.recipes.recipe import Recipe, inherit, require_datasets
from psjax.recipes.search import settings
from psjax.recipes.stage import Stage
from psjax.recipes.starting_point import converted, earlier_run, source_names
from psjax.runs.config import flattened, read_config


class AdaptSearch(Recipe):
    defaults = staticmethod(defaults.adapt_search)
    network_class = SearchNetwork
    choices = settings.CHOICES | {"norm": ("rdsbn", "dsbn")}

    def resolve(self, config: ConfigDict, earlier: Path | None) -> None:
        require(earlier or config.init_from, "init_from must name the trained search run to adapt")
        run = earlier or Path(config.init_from).expanduser()
        known = flattened(read_config(run))
        if not earlier:  # a saved model has no settings in its config
            model, _ = earlier_run(config, SearchNetwork)
            known = settings.model_settings(model) | known
        inherit(config, flattened(defaults.generalise().to_dict()) | known)

    def check(self, config: ConfigDict, devices: int) -> None:
        require_datasets(config, scenes=True, sources=False)
        require(config.data.target, "data.target must name the footage to adapt to, as in footage:my_cameras/")
        require(config.steps or config.adapt.epochs or config.adapt.guide, "Set steps or adapt.epochs above 0")
        require(config.adapt.doubtful <= config.adapt.confident, "adapt.doubtful must not be above adapt.confident")
        settings.check_search(config, 1 + len(source_names(config)), devices)

    def starting_point(self, config: ConfigDict) -> list[Model]:
        earlier = settings.earlier_search_model(config)
        network = with_sources(earlier.network, config, config.batch_size * config.detector.rois_per_image)
        return [converted(earlier, network, source_names(config), config.seed)]

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        sets = joined([*data.sources, *data.targets])
        sources = sets[: len(data.sources)]
        frames = [scene for scenes in sets[len(data.sources) :] for scene in scenes]
        if config.adapt.guide:
            return [GuidedTraining(config, origin, sources, frames, Target.of_scenes(data.target_records))]
        return [SelfTraining(config, origin, sources, frames)]
