#ifndef SERVER_PROTOCOLS_COMMON_EMBED_H
#define SERVER_PROTOCOLS_COMMON_EMBED_H

/* Defines `name` as a string that holds the file. The compiler lists no such dependency: protocols.mk does.
 */
#define EMBED(name, path)                                                         \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n.incbin \"" path \
            "\"\n.byte 0\n.popsection");                                          \
    extern const char(name)[] __attribute__((visibility("hidden")))

/* Between two paths, it makes one string of both files. */
#define EMBED_NEXT "\"\n.incbin \""

#endif
