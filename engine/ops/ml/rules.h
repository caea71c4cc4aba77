/* Size rules of the operators that turn a table of features into another. */
#ifndef ENGINE_OPS_ML_RULES_H
#define ENGINE_OPS_ML_RULES_H

#include "engine/op/analysis/rules.h"

ShapeRule infer_new_features, infer_classifier, infer_categories;

#endif
