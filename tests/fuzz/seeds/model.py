"""Small models that run without error, each with its request inside it, as fuzz_model.c takes them."""

from fuzz.seeds.models import graphs, microsoft, ml, standard


def models():
    for family in (standard, ml, microsoft, graphs):
        yield from family.models()


def seeds():
    return (model.SerializeToString() for model in models())
