/* EXIF orientation. A camera stores its pixels as the sensor lay, and notes how to turn them. */
#ifndef ENGINE_MEDIA_ORIENTATION_H
#define ENGINE_MEDIA_ORIENTATION_H

#include "engine/media/decoding.h"

/* The TIFF structure that holds a file's EXIF data; empty if there is none. Each takes one pass at most. */
String exif_in_jpeg(const Image *image);
String exif_in_png(const Image *image);
String exif_in_webp(const Image *image);

/* For Image.orientation. EXIF data that makes no sense turns nothing. */
uint32_t exif_orientation(String exif);
/* Replaces the pixels of a complete image by upright ones. */
Status image_turn_upright(Image *image);

#endif
