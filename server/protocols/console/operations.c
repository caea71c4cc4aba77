#include "server/protocols/console/operations.h"
#include "engine/json/text.h"
#include "server/protocols/oip/metadata.h"

#define SCHEMA(name) "{\"$ref\":\"#/components/schemas/" name "\"}"

typedef enum { AS_ROW, AS_COLUMN } Form;

typedef struct {
    const onnxd_port *ports;
    size_t count;
    bool are_inputs;
} PortList;

static PortList inputs_of(const onnxd_signature *signature) {
    return (PortList){signature->inputs, signature->input_count, true};
}

static PortList outputs_of(const onnxd_signature *signature) {
    return (PortList){signature->outputs, signature->output_count, false};
}

/* Goes before each member of an array or object. */
static void separate(Buffer *out) {
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        buffer_char(out, ',');
}

/* ---- Values ---- */

static const char *element_schema(onnxd_dtype dtype) {
    switch (dtype) {
    case ONNXD_BOOL: return "Bool";
    case ONNXD_STRING: return "Text";
    case ONNXD_COMPLEX64:
    case ONNXD_COMPLEX128: return "Complex";
    default: return onnxd_dtype_describe(dtype)->is_integer ? "Integer" : "Float";
    }
}

/* A negative rank is any rank. */
static void write_tensor(Buffer *out, onnxd_dtype dtype, int rank, const int64_t *dims) {
    for (int axis = 0; axis < rank; axis++) {
        buffer_text(out, "{\"type\":\"array\",");
        if (dims[axis] >= 0)
            buffer_format(out, "\"minItems\":%" PRId64 ",\"maxItems\":%" PRId64 ",", dims[axis], dims[axis]);
        buffer_text(out, "\"items\":");
    }
    buffer_format(out, SCHEMA("%s%s"), element_schema(dtype), rank < 0 ? "Tensor" : "");
    for (int axis = 0; axis < rank; axis++)
        buffer_char(out, '}');
}

static void write_value(Buffer *out, const onnxd_port *port, Form form) {
    bool is_list = port->type.sequence && form == AS_COLUMN;
    buffer_text(out, port->type.optional ? "{\"anyOf\":[{\"type\":\"null\"}," : "");
    buffer_text(out, is_list ? "{\"type\":\"array\",\"items\":" : "");
    if (port->type.key)
        buffer_format(out, "{\"type\":\"object\",\"additionalProperties\":" SCHEMA("%s") "}",
                      element_schema(port->type.dtype));
    else if (form == AS_ROW && !port->type.sequence && port->rank > 0)
        write_tensor(out, port->type.dtype, port->rank - 1, port->dims + 1);
    else
        write_tensor(out, port->type.dtype, port->rank, port->dims);
    buffer_text(out, is_list ? "}" : "");
    buffer_text(out, port->type.optional ? "]}" : "");
}

/* ---- :predict ---- */

static bool has_form(const onnxd_port *port, Form form) {
    return form == AS_COLUMN || !port_is_tensor(port) || port->rank != 0;
}

static bool takes_rows(PortList inputs) {
    for (size_t i = 0; i < inputs.count; i++)
        if (port_is_required(&inputs.ports[i]) && !has_form(&inputs.ports[i], AS_ROW))
            return false;
    return inputs.count > 0;
}

static void write_names(Buffer *out, PortList side) {
    for (size_t i = 0; i < side.count; i++) {
        if (!side.are_inputs || port_is_required(&side.ports[i])) {
            separate(out);
            json_write_string(out, string_of(side.ports[i].name));
        }
    }
}

static void write_named_values(Buffer *out, PortList side, Form form) {
    buffer_text(out, "{\"type\":\"object\",\"additionalProperties\":false,\"properties\":{");
    for (const onnxd_port *port = side.ports; port < side.ports + side.count; port++) {
        if (has_form(port, form)) {
            separate(out);
            json_write_string(out, string_of(port->name));
            buffer_char(out, ':');
            write_value(out, port, form);
        }
    }
    buffer_text(out, "},\"required\":[");
    if (side.are_inputs) /* output_filter can drop any output */
        write_names(out, side);
    buffer_text(out, "]}");
}

/* The only required input may go without its name, and any output does when it is the only one sent. */
static void write_values(Buffer *out, PortList side, Form form) {
    size_t required = 0;
    for (size_t i = 0; i < side.count; i++)
        required += port_is_required(&side.ports[i]);
    buffer_text(out, "{\"anyOf\":[");
    if (side.are_inputs || side.count != 1 || !has_form(side.ports, form))
        write_named_values(out, side, form);
    for (const onnxd_port *port = side.ports; port < side.ports + side.count; port++) {
        bool is_sole = side.count == 1 || (required == 1 && port_is_required(port));
        if (has_form(port, form) && (is_sole || !side.are_inputs)) {
            separate(out);
            write_value(out, port, form);
        }
    }
    buffer_text(out, "]}");
}

/* A body that has the values under `key`. */
static void write_body(Buffer *out, const char *key, PortList side, Form form) {
    buffer_format(out, "{\"title\":\"%s\",\"type\":\"object\",\"required\":[\"%s\"],\"properties\":{\"%s\":",
                  form == AS_ROW ? "Rows" : "Columns", key, key);
    buffer_text(out, form == AS_ROW ? "{\"type\":\"array\",\"items\":" : "");
    write_values(out, side, form);
    buffer_text(out, form == AS_ROW ? "}" : "");
    buffer_text(out, side.are_inputs ? ",\"output_filter\":" SCHEMA("Names") "}}," : "}},");
}

static void write_predict_content(Buffer *out, const onnxd_signature *signature, PortList side) {
    buffer_text(out, "\"application/x-protobuf\":{},\"application/json\":{\"schema\":{\"anyOf\":[");
    write_body(out, side.are_inputs ? "inputs" : "outputs", side, AS_COLUMN);
    if (takes_rows(inputs_of(signature)))
        write_body(out, side.are_inputs ? "instances" : "predictions", side, AS_ROW);
    buffer_format(out, SCHEMA("Proto%s") "]}}", side.are_inputs ? "Request" : "Reply");
}

/* ---- /infer ---- */

static void write_infer_tensor(Buffer *out, const OipPort *port, bool has_shape) {
    separate(out);
    buffer_text(out, "{\"properties\":{\"name\":{\"const\":");
    json_write_string(out, string_of(port->name));
    buffer_format(out, "},\"datatype\":{\"const\":\"%s\"}", port->datatype->name);
    if (has_shape) {
        buffer_format(out, ",\"shape\":{\"minItems\":%d,\"maxItems\":%d", port->rank, port->rank);
        for (int axis = 0; axis < port->rank; axis++) {
            buffer_text(out, axis ? "," : ",\"prefixItems\":[");
            buffer_format(out, port->dims[axis] < 0 ? "{}" : "{\"const\":%" PRId64 "}", port->dims[axis]);
        }
        buffer_text(out, port->rank ? "]}" : "}");
    }
    buffer_text(out, "}}");
}

static void write_infer_content(Buffer *out, const onnxd_signature *signature, PortList side) {
    (void)signature;
    buffer_format(out,
                  "\"application/octet-stream\":{},\"application/json\":{\"schema\":{\"allOf\":[" SCHEMA(
                      "Infer%s") "],\"properties\":{\"%s\":{\"items\":{\"anyOf\":[",
                  side.are_inputs ? "Request" : "Reply", side.are_inputs ? "inputs" : "outputs");
    OipPort shown;
    for (const onnxd_port *port = side.ports; port < side.ports + side.count; port++)
        if (side.are_inputs ? oip_input_port(port, &shown) : oip_output_port(port, &shown))
            write_infer_tensor(out, &shown, port->rank >= 0 || port->type.key);
    if (!side.are_inputs) {
        separate(out);
        buffer_text(out, SCHEMA("Classification"));
    } else if (out->size && out->data[out->size - 1] == '[') {
        buffer_text(out, "false"); /* anyOf may not be empty */
    }
    buffer_text(out, "]}}}}}");
}

static void write_item(Buffer *out, const onnxd_signature *signature,
                       void (*write_content)(Buffer *out, const onnxd_signature *signature, PortList side)) {
    buffer_text(out,
                "{\"post\":{\"tags\":[\"Loaded models\"],\"requestBody\":{\"required\":true,\"content\":{");
    write_content(out, signature, inputs_of(signature));
    buffer_text(out, "}},\"responses\":{\"200\":{\"description\":\"The model's outputs\",\"content\":{");
    write_content(out, signature, outputs_of(signature));
    buffer_text(out, "}},\"default\":{\"$ref\":\"#/components/responses/Error\"}}}}");
}

void write_predict_item(Buffer *out, const onnxd_signature *signature) {
    write_item(out, signature, write_predict_content);
}

void write_infer_item(Buffer *out, const onnxd_signature *signature) {
    write_item(out, signature, write_infer_content);
}
