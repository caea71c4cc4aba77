/* Tables that are one JSON value: what pandas' to_json writes, and MLflow's envelopes around that. */
#ifndef SERVER_PROTOCOLS_FRAMES_DOCUMENT_H
#define SERVER_PROTOCOLS_FRAMES_DOCUMENT_H

#include "server/protocols/frames/frame.h"

typedef enum {
    JSON_FOR_TENSORS, /* one of :predict's other bodies, or one that they explain best */
    JSON_NOT_AT_ALL,
    JSON_DOCUMENT,
    JSON_LINES,
} JsonForm;

/* Quick for the bodies of tensors, which it does not read to their end. It fails only for lack of memory. */
Status json_form_of(Job *job, JsonForm *form);
/* Makes the head, begins the intake and reads all rows. *filter is where "output_filter" has its value, or
 * NULL. */
Status document_read(Job *job, const FeatureSet *model, FrameHead *head, FrameIntake *intake,
                     const char **filter);

#endif
