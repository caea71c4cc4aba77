#include "engine/ir/format/foreign.h"

typedef struct {
    size_t offset;
    const char *magic, *what;
} Signature;

#define EXPORT_IT "; export it to ONNX first"

static const Signature lfs_pointer = {
    0, "version https://git-lfs", "a Git LFS pointer, not the file that it stands for; run `git lfs pull`"};

static const Signature signatures[] = {
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export it to ONNX"},
    {0, "\x1f\x8b", "a gzip file; unpack it first"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model" EXPORT_IT},
    {0, "GGUF", "a GGUF model, not an ONNX model"},
    {4, "TFL3", "a TensorFlow Lite model" EXPORT_IT},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {8, "{\"", "a safetensors file, which holds weights but no graph; export the model to ONNX"},
    {0, "\x80\2", "a Python pickle" EXPORT_IT},
    {0, "\x80\3", "a Python pickle" EXPORT_IT},
    {0, "\x80\4", "a Python pickle" EXPORT_IT},
    {0, "\x80\5", "a Python pickle" EXPORT_IT},
    {0, "<!", "a web page; download the raw file instead"},
    {0, "<html", "a web page; download the raw file instead"},
    {0, "{", "JSON; save the model in ONNX's binary form"},
    {0, "ir_version", "in protobuf's text format; save the model in ONNX's binary form"},
};

static Status refuse(Source *file, const Signature *signature) {
    size_t size = strlen(signature->magic), end = signature->offset + size;
    if (file->size < end)
        return OK;
    const uint8_t *bytes;
    TRY(span_peek(source_span(file), end, &bytes));
    if (memcmp(bytes + signature->offset, signature->magic, size) != 0)
        return OK;
    return invalid_model("this is %s", signature->what);
}

Status refuse_lfs_pointer(Source *file) {
    return refuse(file, &lfs_pointer);
}

Status explain_foreign_file(Source *file, Status error) {
    Status better = refuse_lfs_pointer(file);
    for (size_t i = 0; !better && i < sizeof signatures / sizeof *signatures; i++)
        better = refuse(file, &signatures[i]);
    if (!better)
        return onnxd_error_wrap(error, "not a valid ONNX model");
    onnxd_error_free(error);
    return better;
}
