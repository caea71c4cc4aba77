/* Noticing that files changed, without reading them. Links are followed. */
#ifndef SERVER_REPOSITORY_FINGERPRINT_H
#define SERVER_REPOSITORY_FINGERPRINT_H

#include "server/base/files.h"
#include "server/repository/scan.h"

/* 0 if the file does not exist. */
uint64_t file_fingerprint(const char *path);
/* Covers the model file, its weights and its test data. Never 0. */
uint64_t source_fingerprint(const Source *source);
/* The bytes of the model file and of weight files named after it. */
size_t source_size(const Source *source);
Path source_folder(const Source *source);

#endif
