/* What Ultralytics writes into a model's metadata, as Python literals. */
#ifndef SERVER_TASKS_PIPELINES_ULTRALYTICS_H
#define SERVER_TASKS_PIPELINES_ULTRALYTICS_H

#include "engine/media/recipe.h"

/* "detect", "classify", "segment" and so on; empty for anyone else's model. */
const char *ultralytics_task(const onnxd_model *model);
/* Whether the graph itself drops overlapping boxes. */
bool ultralytics_is_end_to_end(const onnxd_model *model);
/* `size` is the graph's own, or zeros. */
Status ultralytics_recipe(const onnxd_model *model, PixelSize size, PhotoRecipe *recipe);
/* Shows the names of its classes in order, if it has any. */
Status ultralytics_each_name(const onnxd_model *model, Status (*take)(void *user, String name), void *user);

#endif
