/* A folder of input_N.pb and output_N.pb files, as in ONNX's test data. */
#ifndef SERVER_REPOSITORY_DATA_SET_H
#define SERVER_REPOSITORY_DATA_SET_H

#include "server/base/values.h"

/* A file goes to the port that its value names, else by position among the ports without a default.
 * The caller frees `values`, also after a failure. */
Status data_set_read_inputs(const char *folder, const onnxd_signature *signature, Values *values);
Status data_set_read_outputs(const char *folder, const onnxd_signature *signature, Values *values);
Status data_set_write_outputs(const char *folder, const onnxd_signature *signature, const Values *values);

#endif
