#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/protocols/oip/rest.h"

static void write_output(Job *job, const OipOutput *output) {
    Buffer *out = &job->reply;
    const onnxd_value *tensor = tensors_of(job)->outputs.items[output->index];
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    buffer_text(out, "{\"name\":");
    json_write_string(out, string_of(job->signature->outputs[output->index].name));
    buffer_text(out, ",\"datatype\":");
    json_write_string(out, string_of(oip_datatype(dtype)->name));
    buffer_text(out, ",\"shape\":");
    json_write_array(out, ONNXD_INT64, onnxd_tensor_dims(tensor), onnxd_tensor_rank(tensor), 0);
    if (output->binary) {
        buffer_format(out, ",\"parameters\":{\"binary_data_size\":%zu}", oip_raw_size(tensor));
    } else {
        buffer_text(out, ",\"data\":");
        json_write_array(out, dtype, onnxd_tensor_data(tensor), onnxd_tensor_count(tensor), 0);
    }
    buffer_char(out, '}');
}

static void write_raw_outputs(Job *job) {
    const OipNotes *notes = oip_notes(job);
    const OipOutput *end = notes->outputs + notes->output_count;
    for (const OipOutput *output = notes->outputs; output < end; output++)
        if (output->binary)
            oip_raw_write(&job->reply, tensors_of(job)->outputs.items[output->index]);
}

Status oip_rest_encode(Job *job, const char *model_name, int64_t version, int64_t *json_size) {
    TRY(oip_prepare_outputs(job));
    const OipNotes *notes = oip_notes(job);
    Buffer *out = &job->reply;
    bool binary = false;
    buffer_text(out, "{\"model_name\":");
    json_write_string(out, string_of(model_name));
    buffer_format(out, ",\"model_version\":\"%" PRId64 "\"", version);
    if (notes->id.size) {
        buffer_text(out, ",\"id\":");
        json_write_string(out, notes->id);
    }
    buffer_text(out, ",\"outputs\":[");
    for (size_t i = 0; i < notes->output_count; i++) {
        buffer_append(out, ",", i > 0);
        write_output(job, &notes->outputs[i]);
        binary |= notes->outputs[i].binary;
    }
    buffer_text(out, binary ? "]}" : "]}\n");
    *json_size = binary ? (int64_t)reply_size(job) : OIP_ONLY_JSON;
    if (binary)
        write_raw_outputs(job);
    return NULL;
}
