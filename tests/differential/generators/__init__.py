"""Each module registers its generators with `operators` or `graphs`."""

import importlib
import itertools
import pkgutil

from differential.case import GENERATORS
from differential.draw import CHOICES, reseed

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

GENERATORS.sort(key=lambda generator: generator.name)
NAMES = {generator.name for generator in GENERATORS}
CUMULATIVE_WEIGHTS = list(itertools.accumulate(generator.weight for generator in GENERATORS))


def case_for(seed, only=None):
    """None if the seed belongs to a generator that `only` does not name."""
    if only and not NAMES.issuperset(only):
        raise SystemExit(f"the generators are {', '.join(sorted(NAMES))}")
    reseed(seed)
    (generator,) = CHOICES.choices(GENERATORS, cum_weights=CUMULATIVE_WEIGHTS)
    return generator.build(generator.name) if not only or generator.name in only else None
