"""What a rule is, and what it may look at."""

import collections

import numpy as np

from differential.compare import Closeness, difference, mismatches
from differential.draw import F32
from differential.text import resize

Rule = collections.namedtuple("Rule", "name judge titles applies reason")
RULES = []


def rule(judge, titles):
    """Registers a test of a Dispute, for the generators in `titles`. Its docstring is the reason."""

    def register(applies):
        reason = " ".join(applies.__doc__.split())
        RULES.append(Rule(applies.__name__, judge, tuple(titles.split()), applies, reason))
        return applies

    return register


class Dispute:
    """onnxd and one judge have both answered, and differently."""

    def __init__(self, case, own, theirs):
        self.case, self.opset, self.own, self.theirs = case, case.opset, own, theirs
        self.get = case.arguments.get
        self.x = case.inputs[0] if case.inputs else None
        self.y, self.their_y = own[0], theirs[0]

    def only_where(self, mask):
        """Whether the first outputs differ nowhere else."""
        if self.y.shape != np.shape(self.their_y):
            return False
        return not (mismatches(self.y, np.asarray(self.their_y), self.case.closeness) & ~mask).any()

    def same_after(self, repair):
        """Whether the answers agree once `repair(theirs, own)` is applied to the judge's outputs."""
        repaired = [repair(np.asarray(b), a) for a, b in zip(self.own, self.theirs, strict=True)]
        return not difference(self.own, repaired, self.case.closeness)

    def same_as_floats(self, closeness=Closeness.SUM):
        own, theirs = ([np.asarray(y, F32) for y in outputs] for outputs in (self.own, self.theirs))
        return not difference(own, theirs, closeness)

    def only_at_resize_ties(self):
        """A pixel's edge matters to the nearest pixel, and the image's edge to extrapolation."""

        def is_tie(x, axis):
            edges = [round(2 * x) / 2] if self.get("mode") == "nearest" else [0, axis.length - 1]
            return not resize.is_unchanged(axis) and any(abs(x - edge) < 1e-5 for edge in edges)

        jumps = (
            self.get("mode") == "nearest"
            or self.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        )
        return jumps and self.only_where(resize.marked(self.case.arguments, self.y.shape, is_tie))

    def geometry(self):
        kernel = self.get("kernel_shape")
        ones = [1] * len(kernel)
        strides, dilations = np.array(self.get("strides", ones)), np.array(self.get("dilations", ones))
        return strides, dilations, (np.array(kernel) - 1) * dilations + 1

    def pads_to_same(self):
        return self.get("auto_pad", "").startswith("SAME")

    def same_padding_is_negative(self):
        """Where the stride is longer than the window, the formula can give less than nothing."""
        strides, _, reach = self.geometry()
        if self.case.title == "ConvTranspose":
            return self.pads_to_same() and (reach + self.get("output_padding", 0) < strides).any()
        return self.pads_to_same() and (reach < (np.array(self.x.shape[2:]) - 1) % strides + 1).any()
