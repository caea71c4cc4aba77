/* One step: each part's inputs, the passes in lockstep, and then, once nothing can fail, the new state. */
#include "engine/exec/lockstep.h"
#include "engine/generate/state.h"

static Status make_extra_inputs(const StepPart *part, onnxd_budget *budget, Value **extra) {
    const PagedPlace place = {part->sequence->pages, part->sequence->length};
    TRY(tensor_new(budget, ONNXD_UINT8, SHAPE(part->read), &extra[VARIANT_READ]));
    return tensor_from(budget, ONNXD_UINT8, SHAPE(sizeof place), &place, &extra[VARIANT_PLACE]);
}

/* An input that nothing reads is left out, so that its shape asks for no new plan. */
static Status make_inputs(const Decoder *decoder, const StepPart *part, onnxd_budget *budget,
                          Value **inputs) {
    DecoderSequence *sequence = part->sequence;
    const size_t length = sequence->length + part->count,
                 past = decoder->ports.past_count ? sequence->length : 0;
    TRY(sequence_make_room(sequence, length));
    memcpy(sequence->tokens + sequence->length, part->tokens, part->count * sizeof *part->tokens);
    for (size_t i = 0; i < decoder->ports.count; i++) {
        if (!decoder->variant.graph->inputs[i]->use_count)
            continue;
        if (!(inputs[i] = value_retain(sequence->values[i])))
            TRY(decoder_input_new(&decoder->ports.inputs[i], sequence->tokens + past, length - past, past,
                                  budget, &inputs[i]));
    }
    return make_extra_inputs(part, budget, inputs + decoder->ports.count);
}

static Status take_logits(Decoder *decoder, StepPart *part, Value *logits, onnxd_budget *budget) {
    if (!part->read)
        return OK;
    const size_t width =
        logits->kind == ONNXD_TENSOR && logits->shape.rank ? logits->shape.dims[logits->shape.rank - 1] : 0;
    const size_t count = part->read * width;
    if (!decoder->traits.vocabulary) /* in the first trial */
        decoder->traits.vocabulary = width;
    if (!width || width != decoder->traits.vocabulary || count > logits->count ||
        !dtype_table[logits->dtype].is_float)
        return invalid_model("the logits are %s, and not a row for each of %zu tokens",
                             SHAPE_TEXT(&logits->shape), part->read);
    const size_t first = logits->count - count;
    if (logits->dtype == ONNXD_FLOAT) {
        TRY(view_new(budget, logits, first, SHAPE(count), &part->owner));
    } else {
        TRY(tensor_new(budget, ONNXD_FLOAT, SHAPE(count), &part->owner));
        onnxd_convert(logits->dtype, logits->u8 + first * dtype_size(logits->dtype), ONNXD_FLOAT,
                      part->owner->data, count);
    }
    part->logits = part->owner->f32;
    return OK;
}

static void advance(const Decoder *decoder, const StepPart *part, Value *const *presents) {
    DecoderSequence *sequence = part->sequence;
    for (size_t i = 0; !decoder->traits.is_paged && i < decoder->ports.count; i++) {
        if (decoder->ports.inputs[i].role == INPUT_PAST) {
            value_release(sequence->values[i]);
            sequence->values[i] = value_retain(*presents++);
        }
    }
    sequence->length += part->count;
    sequence_keep_pages(sequence);
}

static Status run_parts(OpCall *call, Decoder *decoder, StepPart *parts, size_t count, Value **inputs) {
    const Graph *graph = decoder->variant.graph;
    Value **outputs = inputs + count * graph->input_count;
    const size_t stride = graph->sink->input_count;
    for (size_t i = 0; i < count; i++)
        TRY(make_inputs(decoder, &parts[i], call->budget, inputs + i * graph->input_count));
    TRY(run_in_lockstep(call, graph, NULL, count, inputs, outputs));
    for (size_t i = 0; i < count; i++)
        TRY(take_logits(decoder, &parts[i], outputs[i * stride], call->budget));
    for (size_t i = 0; i < count; i++)
        advance(decoder, &parts[i], outputs + i * stride + 1);
    return OK;
}

static Status run_step(OpCall *call, Decoder *decoder, StepPart *parts, size_t count) {
    const Graph *graph = decoder->variant.graph;
    const size_t value_count = count * (graph->input_count + graph->sink->input_count);
    Value **values;
    TRY(OP_SCRATCH(call, values, value_count));
    memset((void *)values, 0, value_count * sizeof(Value *));
    Status status = run_parts(call, decoder, parts, count, values);
    for (size_t i = 0; i < value_count; i++)
        value_release(values[i]);
    return status;
}

Status decoder_step(Decoder *decoder, StepPart *parts, size_t count, const onnxd_run_options *options) {
    const onnxd_engine *engine = decoder->model->engine;
    Context context = {engine->pool, engine->route,    options->budget,      options->deadline,
                       false,        options->profile, options->profile_user};
    context.ignores_load = !decoder->traits.is_steady;
    for (size_t i = 0; i < count; i++)
        parts[i].owner = NULL;
    NodeCall call;
    call_begin_alone(&call, &context);
    Status status = run_step(&call.op, decoder, parts, count);
    for (size_t i = 0; status && i < count; i++) {
        value_release(parts[i].owner);
        parts[i].owner = NULL;
    }
    call_end(&call, OK);
    return status;
}
