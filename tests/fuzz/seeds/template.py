from json import dumps

from generate.test_templates import CONSTRUCTS, DATA


def seeds():
    for template in CONSTRUCTS:
        yield f"{template}\0{dumps(DATA | {'wide': {}})}".encode()
