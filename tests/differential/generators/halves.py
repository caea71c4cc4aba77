"""Whole graphs in float16 and bfloat16, held to their float32 source with only its outputs rounded."""

from support.halves import converted

from differential.case import GENERATORS, Case, Generator
from differential.compare import Closeness
from differential.draw import BF16, F16, pick
from differential.generators import attention, chains, contrib_attention, control, narrow_weights

SOURCES = [chains.cube_chain, chains.image_chain, chains.text_chain, attention.written_attention] * 2
SOURCES += [chains.bottleneck, control.loop, control.scan]
SOURCES += [attention.one_row_read, attention.standard_attention]
WITHOUT_BFLOAT16 = [control.sequence_of_parts, narrow_weights.low_bit_product]
WITHOUT_BFLOAT16 += [contrib_attention.group_query_attention, contrib_attention.multi_head_attention]
SOURCES += WITHOUT_BFLOAT16


def half_graph(_name):
    fill = pick(*SOURCES)
    half = F16 if fill in WITHOUT_BFLOAT16 else pick(F16, F16, BF16)
    # Many operators take bfloat16 only from opset 22, and sequences later still.
    # The source's title keeps its rules in force.
    source = Case(fill.__name__, 23 if half == BF16 else pick(18, 21, 23), Closeness.GRAPH)
    fill(source)
    case = converted(source, half)
    # Both start from the same numbers, so that only the arithmetic can differ.
    for wide, narrow in (source.feeds, case.feeds), (source.constants, case.constants):
        wide.update({name: x.astype(wide[name].dtype) for name, x in narrow.items()})
    case.source, case.half = source, half
    return case


GENERATORS.append(Generator("half_graph", 40, half_graph))
