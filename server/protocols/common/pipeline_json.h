/* Texts and photos from JSON, and their answers to it, in the forms that several protocols share. */
#ifndef SERVER_PROTOCOLS_COMMON_PIPELINE_JSON_H
#define SERVER_PROTOCOLS_COMMON_PIPELINE_JSON_H

#include "server/protocols/common/body.h"
#include "server/tasks/pipelines/pipelines.h"

/* These do pipeline_begin and fill in the inputs. `key` is the member of the body that has them. */

/* One input or a list. A text is a string, a pair is [a, b] or {"text", "text_pair"}, and a photo is base64,
 * bare or as {"b64"}. */
Status pipeline_read_inputs(Job *job, const Task *wanted, const char *key);
/* The body is the photo's file. */
Status pipeline_read_photo_body(Job *job);
/* "query", paired with each of a list of strings or {"text"}, for their relevance. */
Status pipeline_read_documents(Job *job, const char *key);

bool body_is_photo(const Job *job);
/* The options of Hugging Face's pipelines and of Text Embeddings Inference. `object` may be NULL. */
Status pipeline_read_options(Job *job, const Json *object);

/* Before writing: says in a header how many texts were cut, and returns that. */
size_t pipeline_begin_reply(Job *job);
size_t pipeline_token_count(const Job *job);
void write_score(Buffer *out, float score);
/* A list of labels, entities or boxes as transformers' pipelines give them. */
void pipeline_write_findings(Buffer *out, const Job *job, const PipelineAnswer *answer);
/* That, or a vector. */
void pipeline_write_answer(Job *job, const PipelineAnswer *answer);
/* A list of those. */
void pipeline_write_answers(Job *job);
/* The indices of the documents, the most relevant first. */
Status pipeline_rank_documents(Job *job, size_t **order);

#endif
