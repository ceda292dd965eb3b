/* Lets CUDA's driver say that a graph no longer needs its memory. cffi reads this file too.
 *
 * The driver calls back from its own thread, which must not block, and also while Python shuts
 * down. So the callback must not take the GIL: it only notes a ticket, which Python collects later.
 */
#ifndef CG_RELEASES_H
#define CG_RELEASES_H

#include <stdint.h>

/* The destructor of a CUDA user object. A ticket is any number but 0. */
void cg_note_release(void *ticket);

/* Takes one of the tickets that were noted; returns 0 if there is none. */
uintptr_t cg_next_release(void);

#endif
