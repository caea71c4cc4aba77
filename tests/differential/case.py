"""A case is a graph with its inputs. An Operator builds a case of one node, at a random version."""

import collections
import functools

import numpy as np
import onnx
from onnx import helper
from support.graphs import Graph

from differential.compare import Closeness
from differential.draw import F32, HALVES, between, chance, pick, some_of

OLDEST_OPSET = 7  # ONNX Runtime's; the conformance suite has the older ones
TYPE_NAMES = """float double float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool string
    complex64"""
DTYPES = {
    f"tensor({name})": helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name.upper()))
    for name in TYPE_NAMES.split()
}
SCHEMAS = onnx.defs.get_all_schemas_with_history()

Generator = collections.namedtuple("Generator", "name weight build")
GENERATORS = []


class Case(Graph):
    def __init__(self, name, opset, closeness):
        super().__init__(opset)
        self.title, self.closeness = name, closeness
        self.half = None  # a 16-bit float type that the reference evaluator is to compute in float
        self.source = None  # the float32 case that this one was converted from, which the judges then run
        self.suits_reference = True  # false where its Python loops would take too long
        self.suits_int8 = False  # true where rounding its products to 8 bits cannot move the answer far
        # Of a single operator: its inputs in order, and inputs and attributes by name.
        self.inputs, self.arguments = [], {}

    def inner(self):
        """For a subgraph, which shares the names, constants and inputs."""
        body = Case(self.title, self.opset, self.closeness)
        vars(body).update(vars(self), nodes=[])
        return body

    def fed(self, array):
        """An input whose sizes are all fixed, all free, or free on the first axis."""
        first_free = ["N", *array.shape[1:]][: array.ndim]
        return self.input(array, pick(array.shape, [None] * array.ndim, first_free, first_free))

    def fed_or_constant(self, array, constant=0.5):
        array = np.asarray(array)
        return self.constant(array) if chance(constant) else self.fed(array)

    def expose_some(self):
        """A value that is also an output must survive every pass."""
        inner = [name for node in self.nodes for name in node.output if name not in self.outputs]
        if inner and chance(0.3):
            self.output(*some_of(inner)[:2])


@functools.cache
def versions(name):
    return sorted((s for s in SCHEMAS if s.name == name), key=lambda s: s.since_version)


class Operator:
    def __init__(self, name, closeness, since):
        self.name = name
        starts = [max(s.since_version, since) for s in versions(name) if not s.deprecated]
        opset = pick(*starts, starts[-1] if chance(0.5) else between(starts[0], max(starts[-1], 23)))
        self.schema = [s for s in versions(name) if s.since_version <= opset and not s.deprecated][-1]
        if any(s.deprecated and self.schema.since_version < s.since_version <= opset for s in versions(name)):
            opset = starts[-1]
        self.opset = opset
        self.case = Case(name, opset, closeness)
        self.dtype = self.type_of(0)

    def type_of(self, position):
        """A type that the input at `position` may have."""
        wanted = self.schema.inputs[position].type_str
        constraints = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
        allowed = [dtype for text, dtype in DTYPES.items() if text in constraints.get(wanted, [wanted])]
        return F32 if not allowed or (F32 in allowed and chance(0.5)) else pick(*allowed)

    def has(self, name):
        return name in self.schema.attributes or any(port.name == name for port in self.schema.inputs)

    def spelled(self, axis, rank):
        return axis - rank if self.opset >= 11 and chance(0.4) else axis

    def axis(self, rank):
        return self.spelled(between(0, rank - 1), rank)

    def axes(self, rank, least=1):
        return [self.spelled(axis, rank) for axis in some_of(range(rank), least)]

    def node(self, *inputs, outputs=1, **named):
        """Each named argument becomes an attribute or an input, or is dropped, as this version requires."""
        ports = [port.name for port in self.schema.inputs]
        arrays = [*inputs, *(named.get(name) for name in ports[len(inputs) :])]
        arrays = [
            x if x is None else np.asarray(x, np.int64 if isinstance(x, list) else None) for x in arrays
        ]
        while arrays and arrays[-1] is None:
            arrays.pop()
        attributes = {k: v for k, v in named.items() if k in self.schema.attributes and v is not None}
        case = self.case
        case.arguments = {k: x for k, x in zip(ports, arrays, strict=False) if x is not None} | attributes
        case.inputs = arrays
        names = [
            "" if x is None else case.fed_or_constant(x, 0.55 if i else 0.08) for i, x in enumerate(arrays)
        ]
        results = getattr(case, self.name)(*names, outputs=outputs, domain=self.schema.domain, **attributes)
        case.output(*([results] if outputs == 1 else results))
        if self.dtype in HALVES and case.closeness != Closeness.EXACT:
            case.half = self.dtype

    def spare_reference(self, steps):
        """For operators that it computes in Python, one step at a time."""
        self.case.suits_reference = steps <= 250


def operators(names, closeness=Closeness.EXACT, weight=1, since=OLDEST_OPSET):
    """Registers a function that is given an Operator for one of `names`, and calls its `node`."""

    def register(function):
        def build(name):
            operator = Operator(name, closeness, since)
            function(operator)
            return operator.case

        GENERATORS.extend(Generator(name, weight, build) for name in names.split())
        return function

    return register


def graphs(weight, closeness=Closeness.GRAPH, opsets=(18, 21, 23)):
    """Registers a function that is given an empty Case to fill."""

    def register(function):
        def build(name):
            case = Case(name, pick(*opsets), closeness)
            function(case)
            return case

        GENERATORS.append(Generator(function.__name__, weight, build))
        return function

    return register
