"""Every recipe, by the name that its configs have in their field `recipe`."""

from psjax.recipes.footage.cameras import AdaptCameras
from psjax.recipes.footage.one_step import AdaptSearch
from psjax.recipes.recipe import Recipe
from psjax.recipes.reid.recipe import AdaptReid
from psjax.recipes.search.generalise import Generalise

RECIPES: dict[str, Recipe] = {
    "generalise": Generalise(),
    "adapt_reid": AdaptReid(),
    "adapt_search": AdaptSearch(),
    "adapt_cameras": AdaptCameras(),
}

# A model's kind -> the shipped config that adapts it without a labelled source.
ADAPTING_CONFIGS = {"two_step": "adapt_cameras", "reid": "adapt_cameras", "search": "adapt_guided"}
