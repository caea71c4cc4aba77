#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/oip/rest.h"

static void write_output(Call *call, const OipOutput *output) {
    Buffer *out = &call->reply;
    const onnxd_value *tensor = call->outputs.items[output->index];
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    buffer_text(out, "{\"name\":");
    json_write_string(out, string_of(call->signature->outputs[output->index].name));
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

static void write_raw_outputs(Call *call) {
    const OipNotes *notes = oip_notes(call);
    const OipOutput *end = notes->outputs + notes->output_count;
    size_t size = call->reply.size + 1;
    for (const OipOutput *output = notes->outputs; output < end; output++)
        size += output->binary ? oip_raw_size(call->outputs.items[output->index]) : 0;
    buffer_resize(&call->reply, size);
    for (const OipOutput *output = notes->outputs; output < end; output++)
        if (output->binary)
            oip_raw_write(&call->reply, call->outputs.items[output->index]);
}

Status oip_rest_encode(Call *call, const char *model_name, int64_t version, int64_t *json_size) {
    TRY(oip_prepare_outputs(call));
    const OipNotes *notes = oip_notes(call);
    Buffer *out = &call->reply;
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
        write_output(call, &notes->outputs[i]);
        binary |= notes->outputs[i].binary;
    }
    buffer_text(out, binary ? "]}" : "]}\n");
    *json_size = binary ? (int64_t)out->size : OIP_ONLY_JSON;
    if (binary)
        write_raw_outputs(call);
    return NULL;
}
