/* Photos as a medium: the model's recipe, and its inputs. */
#include "engine/media/image.h"
#include "server/tasks/pipelines/pipeline.h"
#include "server/tasks/pipelines/ultralytics.h"

enum { PHOTO_RANK = 4, PIXELS_PER_UNIT = 16 * 16, PHOTOS_AT_A_TIME = 8 };

static bool is_pixels(const onnxd_port *port) {
    onnxd_dtype dtype = port->type.dtype;
    bool has_shape = port->rank == PHOTO_RANK && (port->dims[1] == RGB_CHANNELS || port->dims[1] < 0);
    return port_is_tensor(port) &&
           (dtype == ONNXD_FLOAT || dtype == ONNXD_FLOAT16 || dtype == ONNXD_DOUBLE) &&
           (has_shape || (port->rank < 0 && strcmp(port->name, "pixel_values") == 0));
}

/* DETR's, which marks the pixels that are no padding: here, all. */
static bool is_pixel_mask(const onnxd_port *port) {
    return port_is_tensor(port) && strcmp(port->name, "pixel_mask") == 0 &&
           port->type.dtype != ONNXD_STRING && (port->rank < 0 || port->rank == PHOTO_RANK - 1);
}

static const onnxd_port *pixels_port(const onnxd_signature *signature) {
    const onnxd_port *found = NULL;
    for (const onnxd_port *port = signature->inputs; port < signature->inputs + signature->input_count;
         port++) {
        if (!port_is_required(port) || is_pixel_mask(port))
            continue;
        if (found || !is_pixels(port))
            return NULL;
        found = port;
    }
    return found;
}

static bool suits(const onnxd_signature *signature) {
    return pixels_port(signature);
}

static Status read_recipe(Pipeline *pipeline, ModelFolder *folder, PixelSize graph_size) {
    const Json *preprocessor, *config;
    if (*ultralytics_task(pipeline->model))
        return ultralytics_recipe(pipeline->model, graph_size, &pipeline->recipe);
    TRY(folder_json(folder, "preprocessor_config.json", &preprocessor));
    TRY(folder_json(folder, "config.json", &config));
    return recipe_from_folder(preprocessor, config, &pipeline->recipe);
}

static Status open_photos(Pipeline *pipeline, ModelFolder *folder) {
    const onnxd_port *port = pixels_port(onnxd_model_signature(pipeline->model));
    bool is_fixed = port->rank == PHOTO_RANK && port->dims[2] > 0 && port->dims[3] > 0;
    PixelSize wanted = is_fixed ? (PixelSize){port->dims[2], port->dims[3]} : (PixelSize){0};
    if (port->rank == PHOTO_RANK && port->dims[0] > 1)
        return unsupported("the model takes exactly %" PRId64 " photos at a time", port->dims[0]);
    TRY(read_recipe(pipeline, folder, wanted));
    PixelSize made = recipe_fixed_size(&pipeline->recipe);
    if (is_fixed && !made.height)
        return invalid_model(
            "the model takes only %" PRId64 " by %" PRId64 " pixels, but its preprocessor keeps a photo's "
            "proportions; export it with a dynamic size, or give \"size\" a height and a width",
            wanted.height, wanted.width);
    if (is_fixed && (made.height != wanted.height || made.width != wanted.width))
        return invalid_model("the model takes %" PRId64 " by %" PRId64
                             " pixels, but its preprocessor makes %" PRId64 " by %" PRId64,
                             wanted.height, wanted.width, made.height, made.width);
    pipeline->sharing = model_keeps_rows_apart(pipeline->model) ? SHARING_ALIKE : SHARING_NONE;
    return OK;
}

static Status check_photo(const PipelineInput *input) {
    return image_format_name((const uint8_t *)input->data.data, input->data.size)
               ? OK
               : invalid_input("the photo is not " IMAGE_FORMATS);
}

static Status prepare_photo(const Job *job, Checkpoint checkpoint, PipelineItem *item) {
    String file = pipeline_work(job)->inputs[item->index].data;
    TRY(photo_prepare(&pipeline_of(job)->recipe, (const uint8_t *)file.data, file.size, job->budget,
                      checkpoint, &item->pixels, &item->geometry));
    item->units = onnxd_tensor_count(item->pixels) / RGB_CHANNELS / PIXELS_PER_UNIT + 1;
    return OK;
}

static size_t units_beside(const Pipeline *pipeline, const PipelineItem *first, const PipelineItem *item) {
    const int64_t *a = onnxd_tensor_dims(first->pixels), *b = onnxd_tensor_dims(item->pixels);
    (void)pipeline;
    return a[1] == b[1] && a[2] == b[2] ? item->units : 0;
}

static Status make_pixels(const onnxd_port *port, const PipelineItem *const *items, const int64_t *dims,
                          onnxd_budget *budget, onnxd_value **tensor) {
    if (dims[0] == 1 && port->type.dtype == ONNXD_FLOAT)
        return onnxd_tensor_view(items[0]->pixels, 0, PHOTO_RANK, dims, tensor);
    TRY(onnxd_tensor_new(budget, port->type.dtype, PHOTO_RANK, dims, tensor));
    size_t size = onnxd_tensor_count(items[0]->pixels);
    for (int64_t i = 0; i < dims[0]; i++)
        convert_into(*tensor, i * size, ONNXD_FLOAT, onnxd_tensor_data(items[i]->pixels), size);
    return OK;
}

/* The graph scales the mask itself, so some exports fix it at another size. */
static Status make_mask(const onnxd_port *port, const int64_t *pixel_dims, onnxd_budget *budget,
                        onnxd_value **tensor) {
    int64_t dims[] = {pixel_dims[0], pixel_dims[2], pixel_dims[3]};
    for (int axis = 1; axis < port->rank; axis++)
        dims[axis] = port->dims[axis] > 0 ? port->dims[axis] : dims[axis];
    TRY(onnxd_tensor_new(budget, port->type.dtype, COUNT_OF(dims), dims, tensor));
    size_t size = dtype_size(port->type.dtype), total = onnxd_tensor_count(*tensor) * size;
    char *data = onnxd_tensor_data(*tensor);
    convert_into(*tensor, 0, ONNXD_FLOAT, &(float){1}, 1);
    for (size_t filled = size; filled < total; filled *= 2)
        memcpy(data + filled, data, smaller(filled, total - filled));
    return OK;
}

static Status make_inputs(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                          onnxd_budget *budget, Values *inputs) {
    const onnxd_port *ports = onnxd_model_signature(pipeline->model)->inputs;
    const int64_t *own = onnxd_tensor_dims(items[0]->pixels),
                  dims[] = {(int64_t)count, own[0], own[1], own[2]};
    for (size_t i = 0; i < inputs->count; i++)
        if (port_is_required(&ports[i]))
            TRY(is_pixel_mask(&ports[i]) ? make_mask(&ports[i], dims, budget, &inputs->items[i])
                                         : make_pixels(&ports[i], items, dims, budget, &inputs->items[i]));
    return OK;
}

const PipelineMedium photo_medium = {"photo",
                                     .window = PHOTOS_AT_A_TIME,
                                     .suits = suits,
                                     .open = open_photos,
                                     .check = check_photo,
                                     .prepare = prepare_photo,
                                     .units_beside = units_beside,
                                     .make_inputs = make_inputs};
