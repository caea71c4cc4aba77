/* What an inference is in the Open Inference Protocol, whichever transport carries it.
 *
 * To decode: tensors_begin; oip_begin; oip_declare_input and the data, for each input; oip_request_output for
 * each output that is named; oip_end_outputs. To encode: oip_prepare_outputs; then write what oip_notes
 * lists. */
#ifndef SERVER_PROTOCOLS_OIP_INFER_H
#define SERVER_PROTOCOLS_OIP_INFER_H

#include "server/protocols/oip/tensor.h"
#include "server/tasks/tensors/tensors.h"

typedef struct {
    size_t index;    /* among the model's outputs */
    int64_t classes; /* how many of the best to list in place of the tensor, or 0 */
    bool binary;     /* REST only */
} OipOutput;

/* What the reply needs of the request, whose body is gone by then. */
typedef struct {
    String id;
    size_t output_count;
    OipOutput outputs[]; /* in the order asked for */
} OipNotes;

static inline OipNotes *oip_notes(const Job *job) {
    return job->notes;
}

/* Copies the id, which may be empty. */
Status oip_begin(Job *job, String id);
/* Its errors name the input. The tensor then goes in tensors_of(job)->inputs.items[input->index]. */
Status oip_declare_input(const Job *job, String name, String datatype, const int64_t *dims, size_t rank,
                         OipInput *input);
Status oip_request_output(Job *job, String name, int64_t classes, bool binary);
/* If none was named, asks for all that the protocol can carry. */
Status oip_end_outputs(Job *job, bool binary);
/* Refuses a parameter, of the request or of a tensor, that asks for what onnxd lacks. Others are ignored. */
Status oip_check_parameter(String key);

/* Afterwards every output in the notes is a tensor in tensors_of(job)->outputs, of a type that has an
 * oip_datatype. */
Status oip_prepare_outputs(Job *job);

/* Triton's classification: the largest elements as "<value>:<index>", of each row if `by_row`, else of the
 * whole tensor. The caller releases `*result`, also after a failure. */
Status oip_classify(Job *job, const onnxd_value *scores, bool by_row, size_t classes, ClassNames names,
                    onnxd_value **result);

#endif
