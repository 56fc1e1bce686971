/* lstmc runtime: all that generated code needs of a C library, for programs linked without one.
 * Compile it with -ffreestanding, or these loops become calls to themselves. */
#include <stddef.h>
#include <stdint.h>

typedef uint32_t __attribute__((may_alias)) word;

/* Under -flto, calls to these appear only after the functions that nothing calls have been dropped. */
#define KEPT __attribute__((used))

KEPT void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    size_t done = 0;
    if (((uintptr_t)to | (uintptr_t)from) % sizeof(word) == 0)
        for (; done < size - size % sizeof(word); done += sizeof(word))
            ((word *)to)[done / sizeof(word)] = ((const word *)from)[done / sizeof(word)];
    for (; done < size; done++)
        ((uint8_t *)to)[done] = ((const uint8_t *)from)[done];
    return to;
}

/* GCC makes this of some loops under -flto. */
KEPT void *memmove(void *to, const void *from, size_t size)
{
    const int backwards = (uintptr_t)to > (uintptr_t)from;
    for (size_t done = 0; done < size; done++) {
        const size_t at = backwards ? size - 1 - done : done;
        ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
    }
    return to;
}

KEPT void *memset(void *to, int byte, size_t size)
{
    size_t done = 0;
    if ((uintptr_t)to % sizeof(word) == 0)
        for (; done < size - size % sizeof(word); done += sizeof(word))
            ((word *)to)[done / sizeof(word)] = 0x01010101u * (uint8_t)byte;
    for (; done < size; done++)
        ((uint8_t *)to)[done] = (uint8_t)byte;
    return to;
}

/* Clang calls them by the Arm ABI's names, where a suffix promises an alignment. */
#if defined(__arm__) && defined(__clang__)
#define ARM_ABI_NAMES(suffix)                                                                              \
    void __aeabi_memcpy##suffix(void *to, const void *from, size_t size) { (void)memcpy(to, from, size); } \
    void __aeabi_memset##suffix(void *to, size_t size, int byte) { (void)memset(to, byte, size); }         \
    void __aeabi_memclr##suffix(void *to, size_t size) { (void)memset(to, 0, size); }
ARM_ABI_NAMES()
ARM_ABI_NAMES(4)
ARM_ABI_NAMES(8)
#endif
