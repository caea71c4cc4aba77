/* Object detection: DETR's family, as transformers reads it, and Ultralytics' YOLO. */
#include "engine/compile/metadata.h"
#include "server/tasks/pipelines/labels.h"
#include "server/tasks/pipelines/ultralytics.h"

#include <math.h>

enum { BOX_NUMBERS = 4, END_TO_END_WIDTH = 6, MOST_YOLO_CANDIDATES = 30000, MOST_YOLO_OBJECTS = 300 };
#define YOLO_MOST_OVERLAP 0.7f

typedef enum { DETECTOR_SOFTMAX, DETECTOR_SIGMOID, DETECTOR_YOLO } DetectorKind;

typedef struct {
    const char *model_type;
    DetectorKind kind;
    size_t most_objects; /* 0 for one a query */
} Detector;

static const Detector yolo = {"", DETECTOR_YOLO};
static const Detector detectors[] = {
    {"detr", DETECTOR_SOFTMAX},
    {"table-transformer", DETECTOR_SOFTMAX},
    {"yolos", DETECTOR_SOFTMAX},
    {"conditional_detr", DETECTOR_SIGMOID, 100},
    {"deformable_detr", DETECTOR_SIGMOID, 100},
    {"rt_detr", DETECTOR_SIGMOID},
    {"rt_detr_v2", DETECTOR_SIGMOID},
    {"d_fine", DETECTOR_SIGMOID},
};

typedef struct {
    PhotoBox box;
    float score;
    uint32_t label, order;
} Sighting;

typedef struct {
    Buffer all; /* of Sighting */
    float threshold;
} Sightings;

static Status recognize(ModelFolder *folder, bool *is_mine) {
    const char *task = ultralytics_task(folder->opening->model);
    *is_mine = *task;
    return *task ? OK : folder_class_ends_with(folder, "ForObjectDetection", is_mine);
}

static Status open_yolo(Pipeline *pipeline) {
    const char *task = ultralytics_task(pipeline->model);
    if (strcmp(task, "detect") != 0)
        return unsupported("of Ultralytics' tasks only detect and classify are read, and this is '%.40s'",
                           task);
    if (!pipeline_take_output(pipeline, (const char *[]){"output0", NULL}, 3, false))
        return invalid_model("the model has no output of boxes");
    pipeline->head_state = (void *)&yolo;
    pipeline->defaults.threshold = 0.25;
    return OK;
}

static Status open_detr(Pipeline *pipeline, ModelFolder *folder) {
    const Json *config;
    TRY(folder_json(folder, "config.json", &config));
    const char *type = json_text_or(json_get(config, "model_type"), "");
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        if (strcmp(type, detectors[i].model_type) == 0)
            pipeline->head_state = (void *)&detectors[i];
    if (!pipeline->head_state)
        return unsupported("config.json: \"model_type\" '%.40s' is not of DETR's family", type);
    if (!pipeline_take_output(pipeline, (const char *[]){"logits", NULL}, 0, false) ||
        !pipeline_take_output(pipeline, (const char *[]){"pred_boxes", NULL}, 0, false))
        return invalid_model("the model lacks the output 'logits' or 'pred_boxes'");
    pipeline->defaults.threshold = 0.5;
    return OK;
}

static Status open_objects(Pipeline *pipeline, ModelFolder *folder) {
    TRY(*ultralytics_task(pipeline->model) ? open_yolo(pipeline) : open_detr(pipeline, folder));
    return labels_read(pipeline, folder);
}

static size_t sighting_count(const Sightings *found) {
    return found->all.size / sizeof(Sighting);
}

static void consider(Sightings *found, PhotoBox box, float score, size_t label) {
    if (score > found->threshold && isfinite(score + box.left + box.top + box.right + box.bottom))
        buffer_append(&found->all, &(Sighting){box, score, label, sighting_count(found)}, sizeof(Sighting));
}

static int surer_first(const void *left, const void *right) {
    const Sighting *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : (a->order > b->order) - (a->order < b->order);
}

static void keep_surest(Sightings *found, size_t most) {
    if (found->all.size)
        qsort(found->all.data, sighting_count(found), sizeof(Sighting), surer_first);
    found->all.size = smaller(sighting_count(found), most) * sizeof(Sighting);
}

/* From a centre, a width and a height, each `step` after the last. */
static PhotoBox corners_of(const float *numbers, size_t step, float across, float down) {
    float x = numbers[0], y = numbers[step], half_width = numbers[2 * step] / 2,
          half_height = numbers[3 * step] / 2;
    return (PhotoBox){(x - half_width) * across, (y - half_height) * down, (x + half_width) * across,
                      (y + half_height) * down};
}

/* With a softmax the last class is "no object". */
static Status read_queries(const Job *job, const PipelineItem *item, const ItemOutput *outputs,
                           Sightings *found) {
    const Detector *detector = pipeline_of(job)->head_state;
    const ItemOutput *logits = &outputs[0], *boxes = &outputs[1];
    bool is_softmax = detector->kind == DETECTOR_SOFTMAX;
    size_t classes = logits->width - is_softmax;
    if (!classes || boxes->rows != logits->rows || boxes->width != BOX_NUMBERS)
        return invalid_model("'logits' and 'pred_boxes' do not have a row for each query");
    if (pipeline_of(job)->facts.label_count != logits->width)
        TRY(labels_check(pipeline_of(job), classes));
    float *scores;
    TRY(onnxd_alloc(job->budget, logits->width * sizeof *scores, (void **)&scores));
    for (size_t query = 0; query < logits->rows; query++) {
        PhotoBox box = corners_of(boxes->data + query * BOX_NUMBERS, 1, (float)item->geometry.original.width,
                                  (float)item->geometry.original.height);
        scores_of(is_softmax ? SCORES_SOFTMAX : SCORES_SIGMOID, logits->data + query * logits->width,
                  logits->width, scores);
        size_t best = best_of(scores, classes);
        for (size_t label = 0; label < classes; label++)
            if (!is_softmax || label == best)
                consider(found, box, scores[label], label);
    }
    onnxd_free(scores);
    if (!is_softmax)
        keep_surest(found, detector->most_objects ?: logits->rows);
    return OK;
}

static float area_of(PhotoBox box) {
    return fmaxf(box.right - box.left, 0) * fmaxf(box.bottom - box.top, 0);
}

static bool overlaps(PhotoBox a, PhotoBox b) {
    float shared = area_of((PhotoBox){fmaxf(a.left, b.left), fmaxf(a.top, b.top), fminf(a.right, b.right),
                                      fminf(a.bottom, b.bottom)});
    return shared > YOLO_MOST_OVERLAP * (area_of(a) + area_of(b) - shared);
}

static void drop_overlapping(Sightings *found) {
    keep_surest(found, MOST_YOLO_CANDIDATES);
    Sighting *all = (Sighting *)found->all.data;
    size_t kept = 0;
    for (size_t i = 0; i < sighting_count(found) && kept < MOST_YOLO_OBJECTS; i++) {
        size_t other = 0;
        while (other < kept && !(all[other].label == all[i].label && overlaps(all[other].box, all[i].box)))
            other++;
        if (other == kept)
            all[kept++] = all[i];
    }
    found->all.size = kept * sizeof(Sighting);
}

/* YOLOv8 and later: [4 + classes, anchors]. */
static void read_columns(const ItemOutput *output, Sightings *found) {
    size_t anchors = output->width;
    for (const float *anchor = output->data; anchor < output->data + anchors; anchor++) {
        size_t best = BOX_NUMBERS;
        for (size_t row = best + 1; row < output->rows; row++)
            best = anchor[row * anchors] > anchor[best * anchors] ? row : best;
        consider(found, corners_of(anchor, anchors, 1, 1), anchor[best * anchors], best - BOX_NUMBERS);
    }
    drop_overlapping(found);
}

/* YOLOv5: [anchors, 5 + classes], where the fifth says whether there is any object. */
static void read_rows(const ItemOutput *output, Sightings *found) {
    for (size_t i = 0; i < output->rows; i++) {
        const float *row = output->data + i * output->width, *scores = row + BOX_NUMBERS + 1;
        size_t best = best_of(scores, output->width - BOX_NUMBERS - 1);
        consider(found, corners_of(row, 1, 1, 1), row[BOX_NUMBERS] * scores[best], best);
    }
    drop_overlapping(found);
}

/* [objects, 6]: corners, score and class. */
static void read_finished(const ItemOutput *output, size_t classes, Sightings *found) {
    for (size_t i = 0; i < output->rows; i++) {
        const float *row = output->data + i * END_TO_END_WIDTH, label = row[BOX_NUMBERS + 1];
        if (label >= 0 && label < (float)classes)
            consider(found, (PhotoBox){row[0], row[1], row[2], row[3]}, row[BOX_NUMBERS], (size_t)label);
    }
    keep_surest(found, MOST_YOLO_OBJECTS);
}

static Status read_yolo(const Job *job, const PipelineItem *item, const ItemOutput *output,
                        Sightings *found) {
    const Pipeline *pipeline = pipeline_of(job);
    size_t classes = pipeline->facts.label_count;
    bool is_version_5 = !model_metadata(pipeline->model, "task");
    bool is_columns = classes && output->rows == BOX_NUMBERS + classes;
    if (output->width == END_TO_END_WIDTH && !is_version_5 &&
        (!is_columns || ultralytics_is_end_to_end(pipeline->model)))
        read_finished(output, classes, found);
    else if (is_columns && !is_version_5)
        read_columns(output, found);
    else if (classes && output->width == BOX_NUMBERS + 1 + classes)
        read_rows(output, found);
    else
        return invalid_model("the model gave %zu by %zu numbers, which are no boxes for %zu labels",
                             output->rows, output->width, classes);
    Sighting *all = (Sighting *)found->all.data;
    for (size_t i = 0; i < sighting_count(found); i++)
        all[i].box = photo_original_box(&item->geometry, all[i].box);
    return OK;
}

static Status keep_objects(Job *job, const Sightings *found, PipelineAnswer *answer) {
    Finding *findings;
    TRY(ARENA_NEW(&job->arena, findings, sighting_count(found)));
    for (size_t i = 0; i < sighting_count(found); i++) {
        const Sighting *one = (const Sighting *)found->all.data + i;
        findings[i] = (Finding){.score = one->score,
                                .left = one->box.left,
                                .top = one->box.top,
                                .right = one->box.right,
                                .bottom = one->box.bottom};
        TRY(label_of(job, one->label, &findings[i].label));
    }
    answer->findings = findings;
    answer->count = sighting_count(found);
    return OK;
}

static Status answer_objects(Job *job, const PipelineItem *item, const ItemOutput *outputs,
                             PipelineAnswer *answer) {
    Sightings found = {{job->budget}, (float)pipeline_work(job)->options.threshold};
    Status error =
        (pipeline_of(job)->head_state == &yolo ? read_yolo : read_queries)(job, item, outputs, &found);
    error = error ?: buffer_check(&found.all) ?: keep_objects(job, &found, answer);
    buffer_free(&found.all);
    return error;
}

const PipelineHead objects_head = {&photo_medium, recognize, open_objects, NULL, answer_objects};
