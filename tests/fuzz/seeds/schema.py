from json import dumps

from generate.test_grammar import SCHEMAS, Formatted


def seeds():
    for schema in (*SCHEMAS, Formatted.model_json_schema()):
        yield dumps(schema).encode()
