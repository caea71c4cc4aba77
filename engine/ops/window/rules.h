/* Size rules of the operators that slide a window. */
#ifndef ENGINE_OPS_WINDOW_RULES_H
#define ENGINE_OPS_WINDOW_RULES_H

#include "engine/op/analysis/rules.h"
#include "engine/ops/window/window.h"

/* `weights` give the kernel's sizes; a pooling has none. */
bool slide_window(Inference *in, const WindowSpec *spec, const Edge *weights, Size channels);
/* For a node with Conv's attributes. */
bool infer_convolution(Inference *in, const Edge *weights);
/* The same, with the weights as input 1. */
ShapeRule infer_conv;

#endif
